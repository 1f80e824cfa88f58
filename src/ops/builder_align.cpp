// Broadcasting operands against each other.
#include <algorithm>

#include "base/error.h"
#include "ops/builder.h"
#include "ops/movement.h"

namespace kiln {
namespace {

// Makes the operands agree, an axis at a time.
class Alignment {
 public:
  Alignment(Builder& builder, const Values& operands, std::function<bool(const Dim&)> can_decide)
      : b_(builder), operands_(operands), can_decide_(std::move(can_decide)) {
    for (const Value operand : operands) squeezed_.push_back(operand.shape());
    stretched_ = squeezed_;
  }

  void align(int axis, const std::vector<size_t>& members) {
    common_ = 1;
    holders_.clear();
    at_run_time_ = false;
    for (const size_t member : members) meet(member, axis);
    if (!at_run_time_) return;
    for (const size_t holder : holders_) stretched_[holder][axis] = common_;
  }

  Value result(size_t operand) const {
    Value x = operands_[operand];
    if (squeezed_[operand] != x.shape()) x = b_.add(Reshape{squeezed_[operand]}, {x});
    if (stretched_[operand] != x.shape()) x = b_.add(Broadcast{stretched_[operand]}, {x});
    return x;
  }

 private:
  void meet(size_t operand, int axis) {
    const Dim& size = operands_[operand].dim(axis);
    if (size == 1) return;
    if (holders_.empty() || size == common_) return join(operand, size);
    if (!can_decide_(size) || !can_decide_(common_)) return meet_at_run_time(operand, size);
    if (b_.decide(equal(size, common_), true)) return join(operand, size);
    if (b_.decide(equal(size, 1), true)) return squeeze(operand, axis);
    if (!b_.decide(equal(common_, 1), true)) require(equal(0, 1), operand);
    for (const size_t holder : std::exchange(holders_, {})) squeeze(holder, axis);
    join(operand, size);
  }

  void meet_at_run_time(size_t operand, const Dim& size) {
    const Condition is_one = equal(size, 1);
    const Condition common_is_one = equal(common_, 1);
    require(either(equal(size, common_), either(is_one, common_is_one)), operand);
    if (never(is_one) && never(common_is_one)) return join(operand, size);
    at_run_time_ = true;
    holders_.push_back(operand);
    if (never(common_is_one)) return;
    common_ = never(is_one) ? size : max(size, common_) * min(min(size, common_), 1);
  }

  // For a size that equals the common one.
  void join(size_t operand, const Dim& size) {
    if (holders_.empty() || size.is_constant()) common_ = size;
    holders_.push_back(operand);
  }

  void squeeze(size_t operand, int axis) {
    squeezed_[operand][axis] = stretched_[operand][axis] = 1;
  }

  void require(const Condition& condition, size_t operand) {
    const Shape& first = operands_[holders_.back()].shape();
    const Shape& second = operands_[operand].shape();
    b_.require(
        condition,
        format("shapes {} and {} do not broadcast", placeholders(first), placeholders(second)),
        joined(first, second));
  }

  Builder& b_;
  const Values& operands_;
  std::function<bool(const Dim&)> can_decide_;
  std::vector<Shape> squeezed_;   // with a constant 1 for each size that is decided to be 1
  std::vector<Shape> stretched_;  // after the broadcasts that are left to run time

  // The axis in hand.
  Dim common_;
  std::vector<size_t> holders_;  // the operands so far whose size is not known to be 1
  bool at_run_time_ = false;
};

}  // namespace

Values Builder::align(const Values& operands) {
  return align_axes(raise_ranks(operands), [](size_t, int) { return true; });
}

Values Builder::align_axes(Values operands, const AxisFilter& takes_part) {
  if (operands.size() < 2) return operands;
  const auto may_guess = [&](const Dim& dim) { return can_decide(dim) && guards_->may_assume(); };
  Alignment alignment(*this, operands, may_guess);
  for (int axis = 0; axis < operands[0].rank(); ++axis) {
    std::vector<size_t> members;
    for (size_t i = 0; i < operands.size(); ++i) {
      if (takes_part(i, axis)) members.push_back(i);
    }
    alignment.align(axis, members);
  }
  for (size_t i = 0; i < operands.size(); ++i) operands[i] = alignment.result(i);
  return operands;
}

Values Builder::raise_ranks(Values operands) {
  int rank = 0;
  for (const Type& type : types_of(operands)) rank = std::max(rank, type.rank());
  for (Value& operand : operands) operand = raise_rank(operand, rank);
  return operands;
}

Value Builder::raise_rank(Value x, int rank) {
  if (x.rank() == rank) return x;
  return add(Reshape{joined(Shape(rank - x.rank(), 1), x.shape())}, {x});
}

}  // namespace kiln
