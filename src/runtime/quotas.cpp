#include "runtime/quotas.h"

#include <unistd.h>

#include <algorithm>
#include <cmath>
#include <fstream>
#include <limits>

namespace kiln {
namespace {

constexpr double kUnlimited = std::numeric_limits<double>::infinity();

// A missing file, version 2's "max" and version 1's -1 all mean that there is no limit.
double processors_in(const std::string& folder, bool is_version_2) {
  double quota = 0;
  double period = 0;
  if (is_version_2) {
    std::ifstream(folder + "/cpu.max") >> quota >> period;
  } else {
    std::ifstream(folder + "/cpu.cfs_quota_us") >> quota;
    std::ifstream(folder + "/cpu.cfs_period_us") >> period;
  }
  return quota > 0 && period > 0 ? std::ceil(quota / period) : kUnlimited;
}

// Here, version 1 writes no limit as a number near 2^63.
double bytes_in(const std::string& folder, bool is_version_2) {
  double bytes = 0;
  std::ifstream(folder + (is_version_2 ? "/memory.max" : "/memory.limit_in_bytes")) >> bytes;
  return bytes > 0 && bytes < 0x1p62 ? bytes : kUnlimited;
}

double tightest(const std::string& root, const std::string& controller,
                double (*limit_in)(const std::string& folder, bool is_version_2)) {
  double limit = kUnlimited;
  std::ifstream groups(root + "/proc/self/cgroup");
  std::string id;
  std::string controllers;
  std::string path;
  while (getline(groups, id, ':') && getline(groups, controllers, ':') && getline(groups, path)) {
    const bool is_version_2 = controllers.empty();
    if (!is_version_2 &&
        ("," + controllers + ",").find("," + controller + ",") == std::string::npos)
      continue;
    const std::string mount = root + "/sys/fs/cgroup" + (is_version_2 ? "" : "/" + controller);
    // Every ancestor's limit applies, and a container sees its own group at the mount point.
    for (size_t end = path.size(); end != std::string::npos; end = path.rfind('/')) {
      path.resize(end);
      limit = std::min(limit, limit_in(mount + path, is_version_2));
    }
  }
  return limit;
}

}  // namespace

std::optional<int> cpu_quota(const std::string& root) {
  const double limit = tightest(root, "cpu", processors_in);
  if (limit >= std::numeric_limits<int>::max()) return std::nullopt;
  return static_cast<int>(limit);
}

std::optional<int64_t> memory_quota(const std::string& root) {
  const double limit = tightest(root, "memory", bytes_in);
  if (limit == kUnlimited) return std::nullopt;
  return static_cast<int64_t>(limit);
}

int64_t available_memory() {
  const int64_t installed = sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE);
  return std::min(installed, memory_quota().value_or(installed));
}

}  // namespace kiln
