#include "ops/forest.h"

#include <algorithm>
#include <bit>

#include "base/error.h"
#include "base/stop.h"
#include "ops/rules.h"
#include "ops/wide.h"

namespace kiln {
namespace {

template <class Word>
const Word* leaf_for(const Word* keys, const Word* nodes, int64_t root) {
  const Word* node = nodes + root * Forest::kNodeFields;
  while (node[Forest::kSpan] != ~Word{0}) {
    const bool is_outside = keys[node[Forest::kFeature]] - node[Forest::kLow] > node[Forest::kSpan];
    node = nodes + (uint64_t{node[Forest::kChild]} + is_outside) * Forest::kNodeFields;
  }
  return node;
}

template <class Word, class Real>
void add_votes(Reduction reduction, const Word* vote, Real* totals) {
  for (bool has_more = true; has_more; vote += Forest::kVoteFields) {
    Real& total = totals[vote[Forest::kTarget] / 2];
    const auto weight = std::bit_cast<Real>(vote[Forest::kWeight]);
    total = static_cast<Real>(combine<double>(reduction, total, weight));
    has_more = vote[Forest::kTarget] % 2 != 0;
  }
}

template <class Word, class Real>
void predict(const Forest& op, const Tensors& inputs, Tensor& result) {
  const Word* keys = inputs[0].data<Word>();
  const Word* nodes = inputs[1].data<Word>();
  const Word* votes = inputs[2].data<Word>();
  Real* totals = result.mutable_data<Real>();
  std::fill_n(totals, result.count(), *identity_of(op.reduction, result.dtype()).data<Real>());
  for (int64_t row = 0; row < result.sizes()[0]; ++row) {
    check_stop();
    for (int64_t tree = 0; tree < op.trees; ++tree) {
      const uint64_t first = leaf_for(keys + row * inputs[0].sizes()[1], nodes, tree)[Forest::kLow];
      add_votes(op.reduction, votes + first * Forest::kVoteFields, totals + row * op.targets);
    }
  }
}

}  // namespace

void Forest::fields(Fields& f) const {
  f.add("reduction", name(reduction));
  f.add("trees", trees);
  f.add("targets", targets);
  f.add("votes", std::string_view(has_one_vote_a_leaf ? "one" : "several"));
}

Types Forest::infer(const Types& inputs) const {
  expect_operands(kName, inputs, 3);
  const Type& keys = inputs[0];
  for (const Type& input : inputs) {
    expect_same_dtype(kName, keys, input);
    if (input.rank() != 2 || (input.dtype != DType::I32 && input.dtype != DType::I64)) {
      fail("{} takes matrices of i32 or i64, but has {}", kName, to_string(input));
    }
  }
  expect_shape(kName, inputs[1], {inputs[1].shape[0], int64_t{kNodeFields}});
  expect_shape(kName, inputs[2], {inputs[2].shape[0], int64_t{kVoteFields}});
  return {{keys.dtype == DType::I32 ? DType::F32 : DType::F64, {keys.shape[0], targets}}};
}

void Forest::evaluate(Evaluation& e) const {
  Tensor& result = checked_output(*this, e);
  if (result.dtype() == DType::F32) return predict<uint32_t, float>(*this, e.inputs(), result);
  predict<uint64_t, double>(*this, e.inputs(), result);
}

}  // namespace kiln
