#include <gtest/gtest.h>

#include <thread>

#include "base/error.h"
#include "base/memory_budget.h"
#include "ir/deferred.h"
#include "runtime/idle_pool.h"
#include "runtime/result_pool.h"
#include "runtime/weight_store.h"

namespace kiln {
namespace {

constexpr int64_t kMiB = 1 << 20;

Tensor rows_of(uint8_t byte, int64_t mebibytes) {
  const auto write = [=](const Part& /*rows*/, Tensor& out) {
    std::fill_n(out.mutable_data<uint8_t>(), out.count(), byte);
  };
  return deferred(DType::U8, {mebibytes * 1024, 1024},
                  {std::to_string(byte), {}, write, Recipe::Parts::Leading});
}

TEST(WeightStore, HoldsOneCopyForAsLongAsItIsUsed) {
  const BudgetScope limit(std::make_shared<MemoryBudget>(20 * kMiB));
  WeightStore store;
  Tensors first{rows_of(1, 9), rows_of(2, 9), rows_of(1, 9)};
  parallel_for(store.place({first.data(), &first[1], &first[2]}), 2);
  EXPECT_EQ(first[0].data(), first[2].data());
  Tensor again = rows_of(2, 9);
  EXPECT_TRUE(store.place({&again}).empty());
  EXPECT_EQ(again.data(), first[1].data());

  Tensor third = rows_of(3, 9);
  EXPECT_THROW(std::ignore = store.place({&third}), ResourceError);
  first.clear();
  EXPECT_FALSE(store.holds(identity(rows_of(1, 9))));
  parallel_for(store.place({&third}), 2);
  EXPECT_EQ(std::count(again.data(), again.data() + 9 * kMiB, std::byte{2}), 9 * kMiB);
}

TEST(ParallelFor, CarriesTheMemoryLimitToItsThreads) {
  const BudgetScope limit(std::make_shared<MemoryBudget>(kMiB));
  std::atomic<int> started = 0;
  std::atomic<int> refused = 0;
  const Job job = [&](int /*thread*/) {
    for (++started; started < 2;) std::this_thread::yield();
    try {
      const Tensor large(DType::U8, {2 * kMiB});
    } catch (const ResourceError&) {
      ++refused;
      throw;
    }
  };
  EXPECT_THROW(parallel_for(Jobs(5, job), 2), ResourceError);
  EXPECT_EQ(refused, 2);
}

TEST(ResultPool, ReusesOnlyWhatWasDroppedAndFits) {
  ResultPool pool;
  Tensor first = pool.allocate(DType::U8, {kMiB});
  const std::byte* memory = first.data();
  EXPECT_TRUE(first.is_sole_owner());
  const Tensor second = pool.allocate(DType::U8, {kMiB});
  EXPECT_NE(second.data(), memory);
  first = {};
  EXPECT_NE(pool.allocate(DType::U8, {kMiB / 2}).data(), memory);
  EXPECT_EQ(pool.allocate(DType::F32, {kMiB / 4 + 100}).data(), memory);
}

TEST(ResultPool, KeepsNothingOnceRunsAreSmallAndIsOutlivedByResults) {
  auto pool = std::make_unique<ResultPool>();
  const Tensor kept = pool->allocate(DType::U8, {kMiB});
  pool->allocate(DType::U8, {kMiB});
  pool->end_run();
  pool->end_run();
  EXPECT_FALSE(pool->clear());
  pool->allocate(DType::U8, {kMiB});
  EXPECT_TRUE(pool->clear());
  pool.reset();
}

TEST(IdlePool, DropsWhatRunsHaveNotNeededForAWhile) {
  IdlePool<int> pool;
  for (int i = 0; i < 8; ++i) pool.keep(std::make_unique<int>(i));
  for (int run = 0; run < 2 * kRunsBeforeShrinking; ++run) {
    std::unique_ptr<int> first = pool.take();
    std::unique_ptr<int> second = pool.take();
    ASSERT_TRUE(first && second);
    pool.keep(std::move(first));
    pool.keep(std::move(second));
  }
  EXPECT_TRUE(pool.take() && pool.take());
  EXPECT_FALSE(pool.take());
}

}  // namespace
}  // namespace kiln
