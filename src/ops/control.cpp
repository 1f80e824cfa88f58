#include "ops/control.h"

#include <algorithm>
#include <cstring>

#include "base/error.h"
#include "base/stop.h"

namespace kiln {
namespace {

void add_types(Fields& f, std::string_view label, const Types& types) {
  for (const Type& type : types) f.add(format("{} {}", label, name(type.dtype)), type.shape);
}

void expect_condition(std::string_view op, const Types& inputs) {
  if (inputs.empty() || inputs[0] != Type{DType::Bool, {}})
    fail("{} needs a bool scalar as its condition", op);
}

bool is_true(const Tensor& condition) { return *condition.data<uint8_t>() != 0; }

// Binds those of `symbols` that are sizes of `type`.
void bind_sizes(Evaluation& e, const Shape& symbols, const Type& type, const Sizes& sizes) {
  for (const Dim& symbol : symbols) {
    const auto found = std::find(type.shape.begin(), type.shape.end(), symbol);
    if (found != type.shape.end()) e.bind(symbol, sizes[found - type.shape.begin()]);
  }
}

// Slices of one shape, laid one after the other.
class Stack {
 public:
  explicit Stack(int64_t expected) : capacity_(expected) {}

  void push(const Tensor& slice) {
    if (count_ == 0) {
      slice_sizes_ = slice.sizes();
      slice_bytes_ = slice.byte_count();
      reallocate(slice.dtype(), capacity_);
    } else if (slice.sizes() != slice_sizes_) {
      fail("iteration {} gives shape {}, which cannot be stacked on the earlier {}", count_,
           to_string(slice.sizes()), to_string(slice_sizes_));
    } else if (count_ == capacity_) {
      reallocate(slice.dtype(), 2 * capacity_);
    }
    std::memcpy(slices_.mutable_data() + count_++ * slice_bytes_, slice.data(), slice_bytes_);
  }

  Tensor take(const Type& type, const Shape& symbols, Evaluation& e) {
    if (count_ == 0) {
      bind_sizes(e, symbols, type, Sizes(type.rank(), 0));
      return {type.dtype, e.sizes(type.shape)};
    }
    if (count_ != capacity_) reallocate(type.dtype, count_);
    bind_sizes(e, symbols, type, slices_.sizes());
    return std::move(slices_);
  }

 private:
  void reallocate(DType dtype, int64_t capacity) {
    Sizes sizes = slice_sizes_;
    sizes.insert(sizes.begin(), capacity);
    Tensor room(dtype, std::move(sizes));
    if (count_ > 0) std::memcpy(room.mutable_data(), slices_.data(), count_ * slice_bytes_);
    slices_ = std::move(room);
    capacity_ = capacity;
  }

  int64_t capacity_;
  int64_t count_ = 0;
  Sizes slice_sizes_;
  int64_t slice_bytes_ = 0;
  Tensor slices_;
};

// The body may have handed the last number on as a carried value, which must keep it.
void set_iteration(Tensor& number, int64_t iteration) {
  if (!number.is_sole_owner()) number = Tensor(DType::I64, {});
  *number.mutable_data<int64_t>() = iteration;
}

}  // namespace

void If::fields(Fields& f) const {
  f.add("first_captures", first_captures);
  add_types(f, "result", results);
}

Types If::infer(const Types& inputs) const {
  expect_condition(kName, inputs);
  if (first_captures >= std::ssize(inputs)) fail("{} lacks arguments for its first branch", kName);
  return results;
}

void If::evaluate(Evaluation& e) const {
  const auto middle = e.inputs().begin() + 1 + first_captures;
  Tensors outputs = is_true(e.input(0)) ? e.run_region(0, {e.inputs().begin() + 1, middle})
                                        : e.run_region(1, {middle, e.inputs().end()});
  for (size_t i = 0; i < outputs.size(); ++i) {
    bind_sizes(e, symbols, results[i], outputs[i].sizes());
    e.set_output(i, std::move(outputs[i]));
  }
}

void Loop::fields(Fields& f) const {
  if (count) f.add("count", *count);
  f.add("has_condition", int64_t{has_condition});
  add_types(f, "carried", carried);
  add_types(f, "stacked", stacked);
}

Types Loop::infer(const Types& inputs) const {
  if (has_condition) expect_condition(kName, inputs);
  if (!has_condition && !count)
    fail("the loop has no trip count, and its condition is never false");
  if (first_capture() > std::ssize(inputs)) fail("{} lacks a first value to carry", kName);
  Types results = carried;
  results.insert(results.end(), stacked.begin(), stacked.end());
  return results;
}

void Loop::evaluate(Evaluation& e) const {
  const int64_t limit = count ? e.size(*count) : INT64_MAX;
  Tensors arguments(1);
  arguments.insert(arguments.end(), e.inputs().begin() + first_carried(), e.inputs().end());
  const auto bind_carried = [&] {
    for (size_t i = 0; i < carried.size(); ++i)
      bind_sizes(e, symbols, carried[i], arguments[1 + i].sizes());
  };
  std::vector<Stack> stacks(stacked.size(), Stack(has_condition ? 1 : limit));

  bind_carried();
  bool goes_on = !has_condition || is_true(e.input(0));
  for (int64_t iteration = 0; goes_on && iteration < limit; ++iteration) {
    check_stop();
    set_iteration(arguments[0], iteration);
    Tensors outputs = e.run_region(0, arguments);
    auto output = outputs.begin();
    if (has_condition) goes_on = is_true(*output++);
    for (size_t i = 0; i < carried.size(); ++i) arguments[1 + i] = std::move(*output++);
    for (Stack& stack : stacks) stack.push(*output++);
    bind_carried();
  }

  for (size_t i = 0; i < carried.size(); ++i) e.set_output(i, std::move(arguments[1 + i]));
  for (size_t i = 0; i < stacks.size(); ++i)
    e.set_output(carried.size() + i, stacks[i].take(stacked[i], symbols, e));
}

}  // namespace kiln
