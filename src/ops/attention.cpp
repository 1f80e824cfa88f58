#include "ops/attention.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>

#include "base/error.h"
#include "base/stop.h"
#include "ops/rules.h"

namespace kiln {
namespace {

// The elements of an operand from one position on, where an axis of size 1 broadcasts.
template <class T>
const T* at(const Tensor& x, const std::array<int64_t, 4>& position) {
  int64_t offset = 0;
  for (int axis = 0; axis < 4; ++axis) {
    offset = offset * x.sizes()[axis] + (x.sizes()[axis] == 1 ? 0 : position[axis]);
  }
  return x.data<T>() + offset;
}

// Works out one query at a time, with its sums in f64.
class Query {
 public:
  Query(const Attention& op, const Tensors& inputs, int64_t batch, int64_t head, int64_t index)
      : op_(op),
        inputs_(inputs),
        position_{batch, head, index, 0},
        key_head_(head / (size(Attention::kQueries, 1) / size(Attention::kKeys, 1))),
        first_(op.has_starts ? bound(op.starts()) : 0),
        end_(op.has_ends ? bound(op.ends()) : size(Attention::kKeys, 2)) {}

  void attend(float* result) const {
    std::vector<float> scores;
    for (int64_t key = first_; key < end_; ++key) scores.push_back(score(key));
    if (op_.has_sinks) scores.push_back(*at<float>(inputs_[op_.sinks()], position_));
    const double row_max = std::accumulate(scores.begin(), scores.end(), -HUGE_VALF, fmaxf);
    const double shift = row_max == -HUGE_VAL ? 0 : row_max;
    double total = 0;
    for (const float score : scores) total += std::exp(score - shift);

    std::vector<double> sums(size(Attention::kValues, 3));
    for (int64_t key = first_; key < end_ && !gives_zeros(total); ++key) {
      const double weight = std::exp(scores[key - first_] - shift);
      const float* value = row(Attention::kValues, key);
      for (size_t i = 0; i < sums.size(); ++i) sums[i] += weight * value[i];
    }
    for (const double sum : sums)
      *result++ = gives_zeros(total) ? 0 : static_cast<float>(sum / total);
  }

 private:
  int64_t size(size_t operand, int axis) const { return inputs_[operand].sizes()[axis]; }
  int64_t bound(size_t operand) const {
    return std::clamp<int64_t>(*at<int64_t>(inputs_[operand], position_), 0,
                               size(Attention::kKeys, 2));
  }
  const float* row(size_t operand, int64_t key) const {
    return at<float>(inputs_[operand], {position_[0], key_head_, key, 0});
  }

  float score(int64_t key) const {
    const auto* query = at<float>(inputs_[Attention::kQueries], position_);
    const double product =
        std::inner_product(query, query + size(Attention::kQueries, 3), row(Attention::kKeys, key),
                           0.0, std::plus(), std::multiplies<double>());
    float x = static_cast<float>(product) * op_.scale;
    if (op_.softcap > 0) x = std::tanh(x / op_.softcap) * op_.softcap;
    const std::array here{position_[0], position_[1], position_[2], key};
    for (size_t i = 0; i < op_.edits.size(); ++i) {
      const Tensor& edit = inputs_[Attention::kFirstEdit + i];
      if (edit.dtype() != DType::Bool) {
        x += *at<float>(edit, here);
      } else if (*at<uint8_t>(edit, here) == 0) {
        x = op_.edits[i].adds ? x + op_.edits[i].fill : op_.edits[i].fill;
      }
    }
    return x;
  }

  bool gives_zeros(double total) const {
    if (op_.zeroes == Attention::Zeroes::All) return !(total > 0);
    return total == 0 &&
           (op_.zeroes == Attention::Zeroes::FullyMasked || size(Attention::kKeys, 2) == 0);
  }

  const Attention& op_;
  const Tensors& inputs_;
  std::array<int64_t, 4> position_;
  int64_t key_head_;
  int64_t first_;
  int64_t end_;
};

}  // namespace

void Attention::fields(Fields& f) const {
  f.add("scale", format("{}", scale));
  if (softcap > 0) f.add("softcap", format("{}", softcap));
  for (const auto& [fill, adds] : edits) f.add(adds ? "add" : "fill", format("{}", fill));
  f.add("with", format("{}{}{}", has_starts ? "starts " : "", has_ends ? "ends " : "",
                       has_sinks ? "sinks " : ""));
  f.add("zeroes", static_cast<int64_t>(zeroes));
}

Types Attention::infer(const Types& inputs) const {
  expect_operands(kName, inputs, sinks() + (has_sinks ? 1 : 0));
  for (size_t i = 0; i < inputs.size(); ++i) {
    const DType wanted = i >= starts() && i < sinks() ? DType::I64 : DType::F32;
    const bool is_mask = i >= kFirstEdit && i < starts() && inputs[i].dtype == DType::Bool;
    if (inputs[i].rank() != 4 || (inputs[i].dtype != wanted && !is_mask)) {
      fail("{} cannot take {} as input {}", kName, to_string(inputs[i]), i);
    }
  }
  const Shape& q = inputs[kQueries].shape;
  const Shape& k = inputs[kKeys].shape;
  const Dim& width = inputs[kValues].shape[3];
  expect_shape(kName, inputs[kKeys], {q[0], k[1], k[2], q[3]});
  expect_shape(kName, inputs[kValues], {q[0], k[1], k[2], width});
  if (!may_agree(floor_div(q[1], max(k[1], 1)) * k[1], q[1])) {
    fail("{} query heads cannot share {} key heads", to_string(q[1]), to_string(k[1]));
  }
  for (size_t i = kFirstEdit; i < inputs.size(); ++i) {
    const Shape shape = i < starts()  ? Shape{q[0], q[1], q[2], k[2]}
                        : i < sinks() ? Shape{q[0], 1, q[2], 1}
                                      : Shape{1, q[1], 1, 1};
    expect_shape(kName, inputs[i], shape, /*broadcasts=*/true);
  }
  return {{DType::F32, {q[0], q[1], q[2], width}}};
}

void Attention::evaluate(Evaluation& e) const {
  Tensor& result = checked_output(*this, e);
  const Sizes& sizes = result.sizes();
  for (int64_t row = 0; row * sizes[3] < result.count(); ++row) {
    check_stop();
    const int64_t head = row / sizes[2];
    Query(*this, e.inputs(), head / sizes[1], head % sizes[1], row % sizes[2])
        .attend(result.mutable_data<float>() + row * sizes[3]);
  }
}

}  // namespace kiln
