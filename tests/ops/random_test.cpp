#include "ops/random.h"

#include <algorithm>

#include "ops/evaluation.h"

namespace kiln::evaluation {
namespace {

Seed new_seed(int64_t value) { return {value, std::make_shared<RandomStream>()}; }

Tensor uniform(DType dtype, const std::optional<Seed>& seed) {
  return run(Random{Distribution::Uniform, {dtype, {10000}}, seed}, {});
}

TEST(Random, RepeatsOnlyForOneSeed) {
  EXPECT_TRUE(same(uniform(DType::F32, new_seed(-1)), uniform(DType::F32, new_seed(-1))));
  EXPECT_FALSE(
      same(uniform(DType::F32, new_seed(0)), uniform(DType::F32, new_seed(int64_t{1} << 32))));
  EXPECT_FALSE(same(uniform(DType::F32, {}), uniform(DType::F32, {})));
}

TEST(Random, AStreamAdvancesUntilItIsRewound) {
  RandomStreams streams;
  const auto next = [&] {
    return uniform(DType::F32, Seed{1, streams.inside("loop", "body").of("draw")});
  };
  const Tensor first = next();
  EXPECT_FALSE(same(next(), first));
  EXPECT_TRUE(same(uniform(DType::F32, Seed{1, streams.of("draw")}), first));
  streams.rewind();
  EXPECT_TRUE(same(next(), first));
}

TEST(Random, NeverRoundsUpToOne) {
  EXPECT_EQ(std::ranges::max(uniform(DType::BF16, new_seed(1)).doubles()), 1 - 0x1p-8);
  EXPECT_TRUE(rejects(Random{Distribution::Normal, {DType::I32, {1}}}, {}, "makes floats"));
}

}  // namespace
}  // namespace kiln::evaluation
