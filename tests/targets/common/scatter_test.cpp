#include "ops/indexing.h"
#include "targets/common/harness.h"

namespace kiln::testing {
namespace {

const std::vector<SymbolValues> kSizes = {{{"a", 1}, {"b", 1}, {"c", 1}},
                                          {{"a", 3}, {"b", 5}, {"c", 37}},
                                          {{"a", 4}, {"b", 9}, {"c", 1100}}};

// Of both signs, and with repeats.
Value index_into(Model& m, const Dim& size, const std::vector<InputSize>& sizes) {
  return m.pointwise(Fn::Rem, {m.input(sizes, DType::I32), m.from_dim(size, DType::I32)});
}

Recipe scatter_rows(DType dtype, std::optional<Reduction> reduction) {
  return [=](Model& m) {
    const Value x = m.input({"a", 4, "c"}, dtype);
    const Value updates = m.input({"a", "b", "c"}, dtype);
    return Values{m.add(Scatter{{1}, reduction}, {x, updates, index_into(m, 4, {"a", "b", 1})})};
  };
}

TEST(ScatterKernel, UpdatesRowsOfAnyType) {
  expect_like_ref(scatter_rows(DType::F32, {}), kSizes);
  expect_like_ref(scatter_rows(DType::F16, Reduction::Sum), kSizes, 1e-3);
  expect_like_ref(scatter_rows(DType::I8, Reduction::Product), kSizes);
  expect_like_ref(scatter_rows(DType::Bool, Reduction::Min), kSizes);
}

TEST(ScatterKernel, UpdatesSingleElements) {
  for (const Axes& axes : {Axes{0}, Axes{2}, Axes{2, 0}}) {
    expect_like_ref(
        [&](Model& m) {
          Values operands = {m.input({"a", "b", "c"}), m.input({"a", "b", "c"})};
          for (const int axis : axes) {
            operands.push_back(index_into(m, operands[0].dim(axis), {"a", "b", "c"}));
          }
          return Values{m.add(Scatter{axes}, operands),
                        m.add(Scatter{axes, Reduction::Max}, operands)};
        },
        kSizes);
  }
}

TEST(ScatterKernel, ReadsAndWritesThroughViews) {
  expect_like_ref(
      [](Model& m) {
        const Value x = m.input({"a", "b", 20});
        const Value rows = m.reshape(m.iota(x.dim(0)), {x.dim(0), 1, 1});
        const Value transposed = m.transpose(m.input({19, "b", "a"}), {2, 1, 0});
        const Value repeated = m.broadcast(m.input({1}), x.shape());
        return Values{m.concat({x, m.add(Scatter{{0}}, {x, transposed, rows})}, 2),
                      m.add(Scatter{{0}, Reduction::Sum}, {x, repeated, rows}), x};
      },
      kSizes);
}

TEST(ScatterKernel, FailsOnAnIndexOutOfRange) {
  for (const Target& target : full_precision_targets()) {
    SCOPED_TRACE(target.name);
    const Compiled compiled(
        [](Model& m) {
          return Values{
              m.add(Scatter{{0}}, {m.weights({3}), m.weights({1}), m.input({1}, DType::I64)})};
        },
        target);
    for (const int64_t index : {int64_t{3}, int64_t{-4}, INT64_MIN}) {
      EXPECT_THROW(compiled.run({Tensor::from_integers(DType::I64, {1}, {index})}), Error);
    }
  }
}

TEST(ScatterKernel, CopiesAndThenUpdates) {
  const std::string steps = Compiled(scatter_rows(DType::F32, {})).steps(kSizes[1]);
  // A target with sessions names the copy that they can skip.
  EXPECT_TRUE(steps == "rem | copy | scatter" || steps == "rem | copy cache | scatter") << steps;
}

}  // namespace
}  // namespace kiln::testing
