#include "targets/cpu/kernels/attention/scores.h"

#include <cmath>

#include "targets/cpu/code/math.h"

namespace kiln::cpu {

Scores::Scores(Kernel& kernel) : k_(kernel), op_(*kernel.fusion().anchor->as<Attention>()) {}

int64_t Scores::group() const {
  return floor_div(operand(Attention::kQueries).shape[1], operand(Attention::kKeys).shape[1])
      .constant();
}

Work Scores::work(Shape grid, const Dim& queries) const {
  const Shape& shape = k_.fusion().shape;
  const Dim terms = shape[0] * shape[1] * queries * keys() * (depth() + width());
  return {std::move(grid), ceil_div(terms, k_.machine().lanes()), 2 * terms};
}

Val Scores::address(size_t index, const Query& query) const {
  const View& view = operand(index);
  return k_.address(view) + query.batch * k_.stride(view, 0) + query.head * k_.stride(view, 1) +
         query.index * k_.stride(view, 2);
}

Val Scores::row(Attention::Operand index, const Query& query, Val key) const {
  return address(index, {query.batch, quotient(query.head, group()), key});
}

void Scores::prefetch_row(Attention::Operand index, const Query& query, Val key) const {
  const Val start = row(index, query, key);
  for (int64_t i = 0; i < operand(index).shape[3].constant() * kFloatBytes; i += kCacheLineBytes)
    k_.prefetch(start + i);
}

Scores::Range Scores::visible_keys(const Query& query) const {
  const Val count = k_.typed(k_.size(keys()), DType::I64);
  const auto bound = [&](size_t index) {
    return no_more_than(no_less_than(k_.load(DType::I64, address(index, query)), 0), count);
  };
  return {op_.has_starts ? bound(op_.starts()) : k_.typed(0, DType::I64),
          op_.has_ends ? bound(op_.ends()) : count};
}

Val Scores::load_edit(size_t edit, const Query& query, Val key, const Lanes& lanes) const {
  const View& view = operand(Attention::kFirstEdit + edit);
  const Val first = address(Attention::kFirstEdit + edit, query) + key * k_.stride(view, 3);
  return view.strides[3] == 0 ? splat(k_.load(view.dtype(), first), lanes.width)
                              : k_.load(view.dtype(), first, lanes);
}

Val Scores::score(Val product, const std::function<Val(size_t edit)>& edit) const {
  const double scale = op_.scale;
  const double cap = op_.softcap;
  return edited(cap > 0 ? tanh_f32(product * (scale / cap)) * cap : product * scale, edit);
}

Val Scores::edited(Val score, const std::function<Val(size_t edit)>& edit) const {
  for (size_t i = 0; i < op_.edits.size(); ++i) {
    const Val x = edit(i);
    const Val fill = double{op_.edits[i].fill};
    score = x.dtype() == DType::Bool ? select(x, score, op_.edits[i].adds ? score + fill : fill)
                                     : score + x;
  }
  return score;
}

std::pair<Val, Val> Scores::initial(const Query& query) const {
  if (!op_.has_sinks) return {k_.typed(-HUGE_VAL, DType::F32), k_.typed(0, DType::F32)};
  const Val sink = k_.load(DType::F32, address(op_.sinks(), query));
  return {sink, weight(sink, sink)};
}

Val Scores::weight(Val score, Val row_max) {
  return exp_f32(score - select(row_max == -HUGE_VAL, 0, row_max));
}

Val Scores::normalised(Val sums, Val total) const {
  const Val result = sums * (1 / total);
  if (op_.zeroes == Attention::Zeroes::All) return select(total > 0, result, 0);
  const Val is_masked =
      op_.zeroes == Attention::Zeroes::FullyMasked ? total == 0 : k_.size(keys()) == 0;
  return select(is_masked, k_.typed(0, DType::F32, result.lanes()), result);
}

}  // namespace kiln::cpu
