#include "runtime/quotas.h"

#include <gtest/gtest.h>

#include <cstdlib>
#include <filesystem>
#include <fstream>

namespace kiln {
namespace {

class Quotas : public testing::Test {
 protected:
  void SetUp() override { ASSERT_NE(mkdtemp(root.data()), nullptr); }
  void TearDown() override { std::filesystem::remove_all(root); }

  void write(const std::string& name, const std::string& text) const {
    const std::filesystem::path path = root + name;
    std::filesystem::create_directories(path.parent_path());
    std::ofstream(path) << text;
  }

  std::string root = testing::TempDir() + "cgroup-XXXXXX";
};

TEST_F(Quotas, Version2TakesTheTightestAncestor) {
  EXPECT_EQ(cpu_quota(root), std::nullopt);
  write("/proc/self/cgroup", "0::/a/b\n");
  write("/sys/fs/cgroup/a/b/cpu.max", "max 100000\n");
  EXPECT_EQ(cpu_quota(root), std::nullopt);
  write("/sys/fs/cgroup/a/cpu.max", "250000 100000\n");
  write("/sys/fs/cgroup/cpu.max", "800000 100000\n");
  EXPECT_EQ(cpu_quota(root), 3);
}

TEST_F(Quotas, Version1InAContainer) {
  write("/proc/self/cgroup", "5:cpuset:/other\n4:cpu,cpuacct:/docker/1\n");
  write("/sys/fs/cgroup/cpu/cpu.cfs_period_us", "100000\n");
  write("/sys/fs/cgroup/cpu/cpu.cfs_quota_us", "-1\n");
  EXPECT_EQ(cpu_quota(root), std::nullopt);
  write("/sys/fs/cgroup/cpu/cpu.cfs_quota_us", "50000\n");
  EXPECT_EQ(cpu_quota(root), 1);
}

TEST_F(Quotas, MemoryInVersion2) {
  write("/proc/self/cgroup", "0::/a/b\n");
  write("/sys/fs/cgroup/a/b/memory.max", "max\n");
  EXPECT_EQ(memory_quota(root), std::nullopt);
  write("/sys/fs/cgroup/a/memory.max", "8589934592\n");
  EXPECT_EQ(memory_quota(root), int64_t{8} << 30);
}

TEST_F(Quotas, MemoryInVersion1) {
  write("/proc/self/cgroup", "4:cpu,cpuacct:/other\n3:memory:/docker/1\n");
  write("/sys/fs/cgroup/memory/memory.limit_in_bytes", "9223372036854771712\n");
  EXPECT_EQ(memory_quota(root), std::nullopt);
  write("/sys/fs/cgroup/memory/docker/1/memory.limit_in_bytes", "1048576\n");
  EXPECT_EQ(memory_quota(root), 1 << 20);
}

}  // namespace
}  // namespace kiln
