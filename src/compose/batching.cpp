#include "compose/batching.h"

#include <algorithm>

#include "base/error.h"
#include "compose/indexing.h"
#include "compose/shapes.h"
#include "ops/constant.h"
#include "ops/movement.h"
#include "ops/reordering.h"

namespace kiln {
namespace {

// How far the search for a space_to_batch() goes, which keeps an import linear.
constexpr size_t kMaxSteps = 32;

// One of `amounts` for each spatial axis of a tensor of this rank, and `otherwise` for the rest.
template <class T>
std::vector<T> per_axis(std::vector<T> amounts, int rank, int64_t otherwise) {
  amounts.insert(amounts.begin(), otherwise);
  amounts.resize(rank, otherwise);
  return amounts;
}

// The steps from space to batch: a reshape, a transposition, and another reshape.
struct Batching {
  Shape split;  // [batch, blocks, block, blocks, block, ..., rest...]
  Axes order = {0};
  Shape batched;

  Batching(const Shape& space, const Sizes& block)
      : split{space[0]}, batched{space[0] * element_count(block)} {
    for (int axis = 1; axis < std::ssize(space); ++axis) {
      const bool is_spatial = axis <= std::ssize(block);
      batched.push_back(is_spatial ? floor_div(space[axis], block[axis - 1]) : space[axis]);
      order.push_back(static_cast<int>(split.size()));
      split.push_back(batched.back());
      if (!is_spatial) continue;
      order.insert(order.begin() + axis - 1, static_cast<int>(split.size()));
      split.emplace_back(block[axis - 1]);
    }
  }
};

Value first_input(Value x) { return x.node()->input(0); }

// The tensor that was moved to the batch with this block to give `x`, or null.
Value unbatched(Value x, const Sizes& block) {
  if (x.made_by<Reshape>() == nullptr) return {};
  const auto* transpose = first_input(x).made_by<Transpose>();
  if (transpose == nullptr) return {};
  const Value split = first_input(first_input(x));
  if (split.made_by<Reshape>() == nullptr) return {};
  const Value space = first_input(split);
  if (space.rank() <= std::ssize(block)) return {};
  const Batching steps(space.shape(), block);
  const bool is_same = split.shape() == steps.split && transpose->permutation == steps.order &&
                       x.shape() == steps.batched;
  return is_same ? space : Value();
}

// Makes `window` step over the blocks, unless its stride or padding would mix them up.
bool dilate(Window& window, const Sizes& block) {
  if (block[1] != 1) return false;
  for (int i = 0; i < window.rank(); ++i) {
    if (block[2 + i] == 1) continue;
    if (window.stride[i] != 1 || window.pad_before[i] != 0 || window.pad_after[i] != 0)
      return false;
    window.dilation[i] *= block[2 + i];
  }
  return true;
}

// Repeats operations of the batched form on the tensor in space.
class InSpace {
 public:
  InSpace(Builder& b, Value x, const Sizes& block)
      : b_(b), x_(x), block_(per_axis(block, x.rank(), 1)) {}

  // `step` was made from the previous one. False if it has no counterpart in space.
  bool follow(Value step) {
    if (const auto sources = source_axes(step)) return reorder(step, *sources);
    const Node& node = *step.node();
    Op op = node.op();
    if (const auto* conv = node.as<Conv>()) {
      Conv dilated = *conv;
      if (!dilate(dilated.window, block_)) return false;
      op = dilated;
    } else if (const auto* pool = node.as<Pool>()) {
      Pool dilated = *pool;
      if (!dilate(dilated.window, block_)) return false;
      op = dilated;
    } else if (!std::all_of(node.inputs().begin() + 1, node.inputs().end(),
                            [&](Value other) { return is_same_for_all_blocks(other); })) {
      return false;
    }
    Values inputs = node.inputs();
    inputs[0] = x_;
    x_ = b_.add(op, inputs);
    return true;
  }

  Value result(const Sizes& block) const {
    const bool is_in_place =
        x_.rank() > std::ssize(block) && block_ == per_axis(block, x_.rank(), 1);
    return is_in_place ? x_ : Value();
  }

 private:
  bool reorder(Value view, const Axes& sources) {
    Sizes block;
    for (const int axis : sources) block.push_back(axis == kNewAxis ? 1 : block_[axis]);
    if (sources.empty() || sources[0] != 0 || element_count(block) != element_count(block_))
      return false;
    x_ = reorder_like(b_, view, x_);
    block_ = block;
    return true;
  }

  bool is_same_for_all_blocks(Value operand) const {
    for (int axis = 0; axis < operand.rank(); ++axis) {
      if ((axis == 0 || block_[axis] != 1) && operand.dim(axis) != 1) return false;
    }
    return true;
  }

  Builder& b_;
  Value x_;
  Sizes block_;  // for each axis
};

bool may_follow(Value x) {
  return source_axes(x) || x.made_by<Conv>() != nullptr || x.made_by<Pool>() != nullptr ||
         x.made_by<Pointwise>() != nullptr || x.made_by<Cast>() != nullptr;
}

// A crop mostly takes back the padding that filled the last block, so it comes off the padding.
Value cropped(Builder& b, Value x, const Shape& before, const Shape& after) {
  const auto* pad = x.made_by<Pad>();
  Pad net = pad != nullptr ? *pad : Pad{Shape(x.rank(), 0), Shape(x.rank(), 0)};
  for (size_t i = 0; i < before.size(); ++i) {
    net.before[1 + i] += -before[i];
    net.after[1 + i] += -after[i];
  }
  return pad_or_crop(b, pad != nullptr ? first_input(x) : x, net.before, net.after,
                     Border::Constant,
                     pad != nullptr ? x.node()->input(1) : b.scalar(x.dtype(), 0));
}

// What batch_to_space() gives, if it can be had without the batched form, and otherwise null.
Value without_batching(Builder& b, Value x, const Sizes& block, const Shape& before,
                       const Shape& after) {
  Values steps;
  while (!unbatched(x, block)) {
    if (steps.size() == kMaxSteps || !may_follow(x)) return {};
    steps.insert(steps.begin(), x);
    x = first_input(x);
  }
  const auto follow_from = [&](Value start) {
    InSpace in_space(b, start, block);
    const bool follows =
        std::all_of(steps.begin(), steps.end(), [&](Value step) { return in_space.follow(step); });
    return follows ? in_space.result(block) : Value();
  };
  // Cropping adds checks, so a trial comes first. Windows of stride 1 commute with a crop.
  const Value space = unbatched(x, block);
  return follow_from(space) ? follow_from(cropped(b, space, before, after)) : Value();
}

void check_block(Builder& b, Value x, const Sizes& block, const Shape& before, const Shape& after) {
  if (x.rank() <= std::ssize(block) ||
      std::ranges::any_of(block, [](int64_t n) { return n < 1; })) {
    fail("the block {} must be positive, and have fewer axes than the input {}", to_string(block),
         to_string(x.shape()));
  }
  require_non_negative(b, "the padding or crop", joined(before, after));
}

}  // namespace

Value space_to_batch(Builder& b, Value x, const Sizes& block, const Shape& before,
                     const Shape& after) {
  check_block(b, x, block, before, after);
  x = b.pad(x, per_axis(before, x.rank(), 0), per_axis(after, x.rank(), 0), b.scalar(x.dtype(), 0));
  for (int i = 0; i < std::ssize(block); ++i) {
    b.require(equal(floor_mod(x.dim(1 + i), block[i]), 0),
              "axis {} has size {} with its padding, which is no multiple of the block's {}",
              {1 + i, x.dim(1 + i), block[i]});
  }
  const Batching steps(x.shape(), block);
  return b.reshape(b.transpose(b.reshape(x, steps.split), steps.order), steps.batched);
}

Value batch_to_space(Builder& b, Value x, const Sizes& block, const Shape& before,
                     const Shape& after) {
  check_block(b, x, block, before, after);
  const int64_t area = element_count(block);
  b.require(equal(floor_mod(x.dim(0), area), 0), "a batch of {} cannot fill blocks of {}",
            {x.dim(0), area});
  Shape space = x.shape();
  space[0] = floor_div(space[0], area);
  bool is_empty = false;
  for (size_t i = 0; i < block.size(); ++i) {
    space[1 + i] *= block[i];
    is_empty = is_empty || always(at_most(space[1 + i], before[i] + after[i]));
  }
  if (const Value y = is_empty ? Value() : without_batching(b, x, block, before, after)) return y;
  const Batching steps(space, block);
  const Value split =
      b.transpose(b.reshape(x, permuted(steps.split, steps.order)), inverse(steps.order));
  return cropped(b, b.reshape(split, space), before, after);
}

}  // namespace kiln
