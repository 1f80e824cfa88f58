#include "ops/control.h"

#include <algorithm>
#include <span>
#include <utility>

#include "base/error.h"
#include "base/stop.h"
#include "ops/copier.h"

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

// A tensor that grows along its first axis, in time that is linear in its final size.
class Rows {
 public:
  // It lies on the same side as `like`, and has its element type.
  Rows(Copier& copier, const Tensor& like, Sizes row, int64_t capacity)
      : copier_(&copier), row_(std::move(row)) {
    room_ = make_room(like, capacity);
  }

  int64_t count() const { return count_; }
  const Sizes& row() const { return row_; }

  void append(const Tensor& rows, int64_t count) {
    const int64_t capacity = room_->sizes()[0];
    if (count_ + count > capacity) reallocate(std::max(count_ + count, 2 * capacity));
    copier_->copy(*room_, count_ * row_bytes(), rows, 0, count * row_bytes());
    count_ += count;
  }

  // It shares the rows so far, which never change.
  Tensor view() const { return front_of(*room_, sizes(count_), room_); }

  Tensor take() {
    if (count_ != room_->sizes()[0]) reallocate(count_);
    return *std::exchange(room_, nullptr);
  }

 private:
  int64_t row_bytes() const { return element_count(row_) * size_of(room_->dtype()); }

  Sizes sizes(int64_t count) const {
    Sizes all = row_;
    all.insert(all.begin(), count);
    return all;
  }

  std::shared_ptr<Tensor> make_room(const Tensor& like, int64_t capacity) const {
    return std::make_shared<Tensor>(
        copier_->allocate(like.dtype(), sizes(capacity), side_of(like)));
  }

  void reallocate(int64_t capacity) {
    std::shared_ptr<Tensor> room = make_room(*room_, capacity);
    copier_->copy(*room, 0, *room_, 0, count_ * row_bytes());
    room_ = std::move(room);
  }

  Copier* copier_;
  Sizes row_;
  int64_t count_ = 0;
  std::shared_ptr<Tensor> room_;
};

Rows rows_of(Copier& copier, const Tensor& first) {
  Rows rows(copier, first, {first.sizes().begin() + 1, first.sizes().end()}, first.sizes()[0]);
  rows.append(first, first.sizes()[0]);
  return rows;
}

Tensor grow(Rows& rows, const Tensor& more) {
  if (!std::ranges::equal(std::span(more.sizes()).subspan(1), rows.row()))
    fail("{} cannot be appended to rows of {}", to_string(more.sizes()), to_string(rows.row()));
  rows.append(more, more.sizes()[0]);
  return rows.view();
}

// Slices of one shape, laid one after the other.
class Stack {
 public:
  explicit Stack(int64_t expected) : expected_(expected) {}

  void push(Copier& copier, const Tensor& slice) {
    if (!slices_) slices_.emplace(copier, slice, slice.sizes(), expected_);
    if (slice.sizes() != slices_->row()) {
      fail("iteration {} gives shape {}, which cannot be stacked on the earlier {}",
           slices_->count(), to_string(slice.sizes()), to_string(slices_->row()));
    }
    slices_->append(slice, 1);
  }

  Tensor take(const Type& type, const Shape& symbols, Evaluation& e) {
    if (!slices_) {
      bind_sizes(e, symbols, type, Sizes(type.rank(), 0));
      return {type.dtype, e.sizes(type.shape)};
    }
    Tensor stack = slices_->take();
    bind_sizes(e, symbols, type, stack.sizes());
    return stack;
  }

 private:
  int64_t expected_;
  std::optional<Rows> slices_;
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
  if (growing > 0) f.add("growing", growing);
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
  Copier on_host;
  evaluate_loop(*this, e, on_host);
}

void evaluate_loop(const Loop& op, Evaluation& e, Copier& copier) {
  const int64_t limit = op.count ? e.size(*op.count) : INT64_MAX;
  Tensors arguments(1);
  arguments.insert(arguments.end(), e.inputs().begin() + op.first_carried(), e.inputs().end());
  const auto bind_carried = [&] {
    for (size_t i = 0; i < op.carried.size(); ++i)
      bind_sizes(e, op.symbols, op.carried[i], arguments[1 + i].sizes());
  };
  std::vector<Stack> stacks(op.stacked.size(), Stack(op.has_condition ? 1 : limit));
  std::vector<Rows> grown;
  for (size_t i = op.first_growing(); i < op.carried.size(); ++i)
    grown.push_back(rows_of(copier, arguments[1 + i]));

  bind_carried();
  bool goes_on = !op.has_condition || is_true(e.input(0));
  for (int64_t iteration = 0; goes_on && iteration < limit; ++iteration) {
    check_stop();
    set_iteration(arguments[0], iteration);
    Tensors outputs = e.run_region(0, arguments);
    auto output = outputs.begin();
    if (op.has_condition) goes_on = is_true(*output++);
    auto argument = arguments.begin() + 1;
    for (size_t i = 0; i < op.first_growing(); ++i) *argument++ = std::move(*output++);
    for (Rows& rows : grown) *argument++ = grow(rows, *output++);
    for (Stack& stack : stacks) stack.push(copier, *output++);
    bind_carried();
  }

  for (size_t i = 0; i < grown.size(); ++i) arguments[1 + op.first_growing() + i] = grown[i].take();
  for (size_t i = 0; i < op.carried.size(); ++i) e.set_output(i, std::move(arguments[1 + i]));
  for (size_t i = 0; i < stacks.size(); ++i)
    e.set_output(op.carried.size() + i, stacks[i].take(op.stacked[i], op.symbols, e));
}

}  // namespace kiln
