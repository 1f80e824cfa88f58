#include "ops/scan.h"
#include "targets/common/harness.h"

namespace kiln::testing {
namespace {

const std::vector<SymbolValues> kSizes = {{{"a", 1}, {"b", 1}, {"c", 1}},
                                          {{"a", 3}, {"b", 5}, {"c", 37}},
                                          {{"a", 4}, {"b", 2}, {"c", 300}}};

Recipe along_each_axis(DType dtype, Reduction reduction, bool of_logarithms = false) {
  return [=](Model& m) {
    const Value x = m.input({"a", "b", "c"}, dtype);
    Values totals;
    for (const int axis : {0, 1, 2})
      totals.push_back(m.add(Scan{reduction, axis, of_logarithms}, {x}));
    return totals;
  };
}

TEST(ScanKernel, RunsAlongEachAxis) {
  expect_like_ref(along_each_axis(DType::F32, Reduction::Sum), kSizes);
  expect_like_ref(along_each_axis(DType::F16, Reduction::Sum), kSizes, 1e-3);
  expect_like_ref(along_each_axis(DType::I16, Reduction::Product), kSizes);
  expect_like_ref(along_each_axis(DType::Bool, Reduction::Max), kSizes);
}

// It calls the C library, which the AArch64 harness does not link.
TEST(ScanKernel, SumsLogarithms) {
  const Recipe recipe = along_each_axis(DType::F32, Reduction::Sum, true);
  expect_on(every_target(), recipe, random_examples(recipe, kSizes));
}

TEST(ScanKernel, ReadsThroughViews) {
  expect_like_ref(
      [](Model& m) {
        const Value x = m.input({"a", "b", "c"});
        const Scan op{Reduction::Sum, 0};
        return Values{m.add(op, {m.transpose(x, {1, 2, 0})}),
                      m.add(op, {m.slice(x, 2, x.dim(2) - 1, x.dim(2), -1)}),
                      m.add(op, {m.broadcast(m.input({"a", 1}), {x.dim(0), 20})}),
                      m.add(op, {m.iota(x.dim(2))})};
      },
      kSizes);
}

}  // namespace
}  // namespace kiln::testing
