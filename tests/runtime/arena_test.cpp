#include <gtest/gtest.h>

#include <cstring>
#include <random>

#include "base/error.h"
#include "runtime/arena.h"

namespace kiln {
namespace {

using Offsets = std::vector<int64_t>;

struct ArenaLayout {
  Offsets offsets;
  int64_t bytes;
};

ArenaLayout plan_arena(const std::vector<Lifetime>& buffers) {
  ArenaPlanner planner;
  Offsets offsets;
  for (const Lifetime& buffer : buffers) offsets.push_back(planner.place(buffer));
  return {offsets, planner.bytes()};
}

TEST(PlanArena, ReusesMemoryOnlyAfterTheLastStep) {
  const ArenaLayout layout = plan_arena({{1, 0, 1}, {64, 1, 2}, {0, 1, 2}, {64, 2, 3}});
  EXPECT_EQ(layout.offsets, (Offsets{0, 64, 0, 0}));
  EXPECT_EQ(layout.bytes, 128);
}

TEST(PlanArena, JoinsNeighboursAndGrowsTheLastGap) {
  EXPECT_EQ(plan_arena({{64, 0, 0}, {64, 0, 1}, {64, 0, 0}, {64, 0, 2}, {192, 2, 2}}).bytes, 256);
  EXPECT_EQ(plan_arena({{64, 0, 1}, {64, 0, 0}, {256, 1, 1}}).bytes, 320);
}

TEST(PlanArena, PrefersWhatWasFreedLast) {
  EXPECT_EQ(plan_arena({{64, 0, 0}, {64, 0, 2}, {64, 0, 1}, {64, 2, 2}}).offsets[3], 128);
}

TEST(PlanArena, NeverOverlapsBuffersInUse) {
  std::mt19937 random(1);
  std::vector<Lifetime> buffers(600);
  for (int i = 0; i < 600; ++i) {
    buffers[i] = {static_cast<int64_t>(random() % 5000) + 1, i / 2,
                  i / 2 + static_cast<int>(random() % 20)};
  }
  const auto [offsets, bytes] = plan_arena(buffers);
  for (int i = 0; i < 600; ++i) {
    ASSERT_EQ(offsets[i] % 64, 0);
    ASSERT_LE(offsets[i] + buffers[i].bytes, bytes);
    for (int j = 0; j < i; ++j) {
      ASSERT_TRUE(buffers[j].last < buffers[i].first ||
                  offsets[j] + buffers[j].bytes <= offsets[i] ||
                  offsets[i] + buffers[i].bytes <= offsets[j]);
    }
  }
}

TEST(PlanArena, RejectsSizesThatOverflow) {
  EXPECT_THROW(plan_arena({{INT64_MAX, 0, 0}}), Error);
  EXPECT_THROW(plan_arena(std::vector<Lifetime>(32, {int64_t{1} << 59, 0, 0})), Error);
}

TEST(Arena, GrowsOntoHugePages) {
  Arena arena;
  arena.reserve(100);
  arena.data()[99] = std::byte{7};
  arena.reserve(50);
  EXPECT_EQ(arena.data()[99], std::byte{7});

  arena.reserve(3 << 20);
  std::memset(arena.data(), 1, 3 << 20);
  const Arena moved = std::move(arena);
  EXPECT_EQ(reinterpret_cast<uintptr_t>(moved.data()) % (2 << 20), 0);
  EXPECT_EQ(moved.data()[(3 << 20) - 1], std::byte{1});
}

TEST(Arena, KeepsItsContentsAsItGrows) {
  Arena arena;
  for (int64_t bytes = 100, before = 0; bytes < 30 << 20;
       before = std::exchange(bytes, 7 * bytes)) {
    arena.reserve(bytes);
    ASSERT_EQ(std::count(arena.data(), arena.data() + before, std::byte{7}), before);
    std::memset(arena.data(), 7, bytes);
  }
}

TEST(Arena, SurvivesARequestThatIsTooLarge) {
  Arena arena;
  EXPECT_THROW(arena.reserve(INT64_MAX), Error);
  arena.reserve(1);
  EXPECT_NE(arena.data(), nullptr);
}

}  // namespace
}  // namespace kiln
