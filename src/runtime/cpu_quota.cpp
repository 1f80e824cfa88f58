#include "runtime/cpu_quota.h"

#include <algorithm>
#include <cmath>
#include <fstream>
#include <limits>

namespace kiln {
namespace {

constexpr double kUnlimited = std::numeric_limits<int>::max();

// A missing file, version 2's "max" and version 1's -1 all mean that there is no limit.
double limit_in(const std::string& folder, bool is_version_2) {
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

}  // namespace

std::optional<int> cpu_quota(const std::string& root) {
  double limit = kUnlimited;
  std::ifstream groups(root + "/proc/self/cgroup");
  std::string id;
  std::string controllers;
  std::string path;
  while (getline(groups, id, ':') && getline(groups, controllers, ':') && getline(groups, path)) {
    const bool is_version_2 = controllers.empty();
    if (!is_version_2 && ("," + controllers + ",").find(",cpu,") == std::string::npos) continue;
    const std::string mount = root + (is_version_2 ? "/sys/fs/cgroup" : "/sys/fs/cgroup/cpu");
    // Every ancestor's limit applies, and a container sees its own group at the mount point.
    for (size_t end = path.size(); end != std::string::npos; end = path.rfind('/')) {
      path.resize(end);
      limit = std::min(limit, limit_in(mount + path, is_version_2));
    }
  }
  if (limit == kUnlimited) return std::nullopt;
  return static_cast<int>(limit);
}

}  // namespace kiln
