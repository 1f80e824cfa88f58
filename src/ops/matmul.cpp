#include "ops/matmul.h"

#include <algorithm>
#include <array>

#include "base/error.h"
#include "ops/pointwise.h"
#include "ops/rules.h"
#include "ops/walk.h"
#include "ops/wide.h"

namespace kiln {
namespace {

// Columns of the right operand that are widened together, and stay in the cache for every row.
constexpr int64_t kPanel = 64;

template <class T>
std::vector<T> batch_of(const std::vector<T>& shape) {
  return {shape.begin(), shape.end() - 2};
}

template <class Wide>
void multiply(const Tensor& a, const Tensor& b, Tensor& result) {
  const int64_t m = a.sizes()[a.rank() - 2];
  const int64_t k = a.sizes().back();
  const int64_t n = b.sizes().back();
  Scratch<Wide> row({k});
  Scratch<Wide> panel({k, std::min(n, kPanel)});
  std::array<Wide, kPanel> sums;

  // Its offsets count whole matrices.
  const Sizes batch = batch_of(result.sizes());
  Walk walk(batch,
            {broadcasting(batch_of(a.sizes())), broadcasting(batch_of(b.sizes())), dense(batch)},
            1);
  for (; !walk.done(); walk.next()) {
    for (int64_t first = 0; first < n; first += kPanel) {
      const int64_t width = std::min(kPanel, n - first);
      for (int64_t i = 0; i < k; ++i) {
        load(b, (walk.offset(1) * k + i) * n + first, 1, width, panel.data() + i * width);
      }
      for (int64_t i = 0; i < m; ++i) {
        load(a, (walk.offset(0) * m + i) * k, 1, k, row.data());
        row_times_matrix(row.data(), panel.data(), k, width, sums.data());
        store(sums.data(), width, result, (walk.offset(2) * m + i) * n + first);
      }
    }
  }
}

}  // namespace

void MatMul::fields(Fields& /*f*/) const {}

Types MatMul::infer(const Types& inputs) const {
  expect_operands(kName, inputs, 2);
  const Type& a = inputs[0];
  const Type& b = inputs[1];
  expect_same_dtype(kName, a, b);
  expect_number(kName, a);
  const auto where = [&] { return format("cannot multiply {} by {}", to_string(a), to_string(b)); };
  return with_context(where, [&] {
    const int rank = a.rank();
    if (rank < 2 || b.rank() != rank) fail("they need one rank, of 2 or more");
    if (!may_agree(a.shape[rank - 1], b.shape[rank - 2])) fail("the inner sizes differ");
    Shape shape = broadcast_shape({batch_of(a.shape), batch_of(b.shape)});
    shape.push_back(a.shape[rank - 2]);
    shape.push_back(b.shape[rank - 1]);
    return Types{{a.dtype, shape}};
  });
}

void MatMul::evaluate(Evaluation& e) const {
  Tensor& result = checked_output(*this, e);
  if (result.count() == 0) return;
  with_wide_type(result.dtype(),
                 [&]<class Wide>(Wide) { multiply<Wide>(e.input(0), e.input(1), result); });
}

}  // namespace kiln
