#include "targets/cpu/harness.h"

namespace kiln::testing {
namespace {

TEST(LoopKernel, StreamsReductionsOfLargeTensorsAlongAnOuterAxis) {
  for (const Reduction reduction : {Reduction::Sum, Reduction::Max}) {
    const auto along_axis_1 = [&](const std::vector<InputSize>& sizes) -> Recipe {
      return [=](Model& m) {
        const Value x = m.input(sizes);
        const Value weighted = m.pointwise(Fn::Mul, {x, m.slice(x, 2, 0, 1)});
        return Values{m.pointwise(Fn::Neg, {m.reduce(reduction, weighted, {1})})};
      };
    };
    expect_like_ref(along_axis_1({1, 1030, 1027}));
    expect_like_ref(along_axis_1({"n", "k", 300}), {{{"n", 1}, {"k", 1}}, {{"n", 3}, {"k", 14}}});
  }
}

TEST(LoopKernel, TransposesOnlyWhatGathersReadManyTimes) {
  const auto lookup = [](const InputSize& count) -> Recipe {
    return [=](Model& m) {
      const Value table = m.transpose(m.input({20, 6}), {1, 0});
      const Dim rows = m.input({count}).dim(0);
      const Value indices = m.pointwise(Fn::Rem, {m.iota(rows), m.scalar(DType::I64, 6)});
      return Values{m.gather(table, {0}, {m.reshape(indices, {rows, 1})})};
    };
  };
  expect_like_ref(lookup(40));
  expect_like_ref(lookup("n"), {{{"n", 11}}, {{"n", 12}}, {{"n", 1}}, {{"n", 40}}});
  EXPECT_EQ(Compiled(lookup(40)).steps(), "copy | gather");
  EXPECT_EQ(Compiled(lookup(7)).steps(), "gather");
}

}  // namespace
}  // namespace kiln::testing
