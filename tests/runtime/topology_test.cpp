#include "runtime/topology.h"

#include <gtest/gtest.h>

#include <cstdlib>
#include <fstream>
#include <set>

#include "runtime/quotas.h"
#include "runtime/thread_pool.h"

namespace kiln {
namespace {

// Of a machine in hwloc's notation.
std::vector<Processors> cores_of(const char* description) {
  setenv("HWLOC_SYNTHETIC", description, 1);
  std::vector<Processors> cores = read_cores();
  unsetenv("HWLOC_SYNTHETIC");
  return cores;
}

// Empty if the kernel does not tell.
std::string siblings_of(int processor) {
  std::string list;
  std::ifstream("/sys/devices/system/cpu/cpu" + std::to_string(processor) +
                "/topology/thread_siblings_list") >>
      list;
  return list;
}

TEST(Topology, CountsEachCoreThatTheMaskTouchesOnce) {
  // Two cores with two threads, and two with one.
  const std::vector<Processors> hybrid{{0, 1}, {2, 3}, {4}, {5}};
  EXPECT_EQ(count_cores({0, 1, 2, 3, 4, 5}, hybrid), 4);
  EXPECT_EQ(count_cores({0, 1}, hybrid), 1);
  EXPECT_EQ(count_cores({1, 2}, hybrid), 2);
  EXPECT_EQ(count_cores({2, 3, 5}, hybrid), 2);
}

TEST(Topology, AnUnknownProcessorIsACore) {
  EXPECT_EQ(count_cores({0, 1, 7}, {{0, 1}}), 2);
  EXPECT_EQ(count_cores({0, 1, 7}, {}), 3);
}

TEST(Topology, ReadsSiblingsByTheSystemsNumbers) {
  if (siblings_of(0).empty()) GTEST_SKIP() << "sysfs has no topology";
  EXPECT_EQ(cores_of("package:2 core:2 pu:2(indexes=0,4,1,5,2,6,3,7)"),
            (std::vector<Processors>{{0, 4}, {1, 5}, {2, 6}, {3, 7}}));
}

TEST(Topology, IsReadQuietlyAndKeepsTheAffinity) {
  const Processors before = allowed_processors();
  testing::internal::CaptureStdout();
  testing::internal::CaptureStderr();
  read_cores();
  EXPECT_EQ(testing::internal::GetCapturedStderr(), "");
  EXPECT_EQ(testing::internal::GetCapturedStdout(), "");
  EXPECT_EQ(allowed_processors(), before);
}

TEST(DefaultThreads, AreTheCoresThatTheKernelLists) {
  if (siblings_of(0).empty()) GTEST_SKIP() << "sysfs has no topology";
  std::set<std::string> cores;
  for (const int processor : allowed_processors()) cores.insert(siblings_of(processor));
  const int count = static_cast<int>(cores.size());
  EXPECT_EQ(default_threads(), std::min(count, cpu_quota().value_or(count)));
}

}  // namespace
}  // namespace kiln
