#include "ops/random.h"

#include <algorithm>

#include "ops/evaluation.h"

namespace kiln::evaluation {
namespace {

Tensor uniform(DType dtype, std::optional<int64_t> seed) {
  return run(Random{Distribution::Uniform, {dtype, {10000}}, seed}, {});
}

TEST(Random, RepeatsOnlyForOneSeed) {
  EXPECT_TRUE(same(uniform(DType::F32, -1), uniform(DType::F32, -1)));
  EXPECT_FALSE(same(uniform(DType::F32, 0), uniform(DType::F32, int64_t{1} << 32)));
  EXPECT_FALSE(same(uniform(DType::F32, {}), uniform(DType::F32, {})));
}

TEST(Random, NeverRoundsUpToOne) {
  EXPECT_EQ(std::ranges::max(uniform(DType::BF16, 1).doubles()), 1 - 0x1p-8);
  EXPECT_TRUE(rejects(Random{Distribution::Normal, {DType::I32, {1}}}, {}, "makes floats"));
}

}  // namespace
}  // namespace kiln::evaluation
