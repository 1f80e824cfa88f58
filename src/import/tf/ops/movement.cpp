// Operators that move elements without looking at them.
#include "compose/bits.h"
#include "compose/blocks.h"
#include "compose/checks.h"
#include "compose/indexing.h"
#include "compose/shapes.h"
#include "import/tf/registry.h"

namespace kiln::tf {
namespace {

Value transpose(const Node& node, Builder& b) {
  const Value x = node.input(0);
  const Sizes order = node.known(b, 1);
  if (std::ssize(order) != x.rank()) {
    fail("the permutation {} does not fit rank {}", to_string(order), x.rank());
  }
  return b.transpose(x, resolve_axes(order, x.rank()));
}

Value broadcast_to(const Node& node, Builder& b) {
  return b.broadcast(node.input(0), node.dims(b, 1));
}

Value tile(const Node& node, Builder& b) { return kiln::tile(b, node.input(0), node.dims(b, 1)); }

Value pack(const Node& node, Builder& b) {
  const Value first = node.input(0);
  const int axis = resolve_axis(node.integer("axis", 0), first.rank() + 1);
  Values parts;
  for (const Value part : node.inputs()) {
    require_shape(b, "a part", part, first.shape());
    parts.push_back(unsqueeze(b, part, {axis}));
  }
  return b.concat(parts, axis);
}

Values unpack(const Node& node, Builder& b) {
  const Value x = node.input(0);
  const int axis = resolve_axis(node.integer("axis", 0), x.rank());
  const int64_t count = node.output_count("num");
  b.require(equal(x.dim(axis), count), "num is {}, but axis {} has size {}",
            {count, axis, x.dim(axis)});
  Values parts = kiln::split(b, x, axis, Shape(count, 1));
  for (Value& part : parts) part = squeeze(b, part, {axis});
  return parts;
}

template <bool axis_is_first>
Value concat(const Node& node, Builder& b) {
  Values parts = node.inputs();
  if (parts.size() < 2) fail("it needs an axis and at least one part");
  const int64_t place = axis_is_first ? 0 : std::ssize(parts) - 1;
  parts.erase(parts.begin() + place);
  return b.concat(parts, node.known_axis(b, place, parts.front().rank()));
}

Values split(const Node& node, Builder& b) {
  const Value x = node.input(1);
  const int axis = node.known_axis(b, 0, x.rank());
  const int64_t count = node.output_count("num_split");
  if (count == 0) fail("num_split must not be 0");
  b.require(equal(floor_mod(x.dim(axis), count), 0),
            "axis {} has size {}, which does not divide into {} equal parts",
            {axis, x.dim(axis), count});
  return kiln::split(b, x, axis, Shape(count, floor_div(x.dim(axis), count)));
}

// One size may be -1, and stands for whatever is left.
Values split_v(const Node& node, Builder& b) {
  const Value x = node.input(0);
  const int axis = node.known_axis(b, 2, x.rank());
  Shape sizes = node.dims(b, 1);
  if (const int64_t count = node.integer("num_split"); count != std::ssize(sizes)) {
    fail("there are {} sizes, but num_split is {}", sizes.size(), count);
  }
  Dim rest = x.dim(axis) - 1;
  for (const Dim& size : sizes) rest += -size;
  for (Dim& size : sizes) size = choose(b, equal(size, -1), false, rest, size);
  return kiln::split(b, x, axis, sizes);
}

// The amounts are a matrix with a row for each axis: before, after.
std::pair<Shape, Shape> paddings(const Node& node, Builder& b) {
  require_shape(b, "the tensor of paddings", node.input(1), {node.input(0).rank(), 2});
  const Shape amounts = node.dims(b, 1);
  require_non_negative(b, "paddings", amounts);
  Shape before;
  Shape after;
  for (size_t i = 0; i < amounts.size(); ++i) (i % 2 == 0 ? before : after).push_back(amounts[i]);
  return {before, after};
}

Value pad(const Node& node, Builder& b) {
  const Value x = node.input(0);
  const auto [before, after] = paddings(node, b);
  return b.pad(x, before, after, node.input_count() > 2 ? node.input(2) : b.scalar(x.dtype(), 0));
}

Value mirror_pad(const Node& node, Builder& b) {
  const Value x = node.input(0);
  const auto [before, after] = paddings(node, b);
  const auto border =
      node.choice<Border>("mode", {{"REFLECT", Border::Reflect}, {"SYMMETRIC", Border::Mirror}});
  for (int axis = 0; axis < x.rank(); ++axis) {
    const Dim amount = max(before[axis], after[axis]);
    const Dim most = border == Border::Mirror ? x.dim(axis) : max(x.dim(axis) - 1, 0);
    b.require(at_most(amount, most), "axis {} is padded by {}, but has only {} elements to mirror",
              {axis, amount, most});
  }
  return pad_or_crop(b, x, before, after, border, {});
}

Value reverse_flagged(const Node& node, Builder& b) {
  Value x = node.input(0);
  require_shape(b, "the list of flags", node.input(1), {x.rank()});
  const Sizes flags = b.known(node.input(1)).integers();
  for (int axis = 0; axis < x.rank(); ++axis) {
    if (flags[axis] != 0) x = reverse(b, x, axis);
  }
  return x;
}

Value reverse_listed(const Node& node, Builder& b) {
  Value x = node.input(0);
  if (x.rank() == 0) return x;
  for (const int axis : resolve_axes(node.known(b, 1), x.rank())) {
    x = reverse(b, x, axis);
  }
  return x;
}

Value reverse_sequence(const Node& node, Builder& b) {
  const Value x = node.input(0);
  require_all(Expr(b, node.input(1)) >= 0, "the lengths must not be negative");
  return reverse_prefixes(b, x, node.input(1), resolve_axis(node.integer("batch_dim", 0), x.rank()),
                          resolve_axis(node.integer("seq_dim"), x.rank()));
}

// An axis may be listed more than once.
Value roll(const Node& node, Builder& b) {
  Value x = node.input(0);
  const Shape shifts = node.dims(b, 1);
  const Sizes axes = node.known(b, 2);
  if (shifts.size() != axes.size()) {
    fail("there are {} shifts for {} axes", shifts.size(), axes.size());
  }
  for (size_t i = 0; i < axes.size(); ++i) {
    const int axis = resolve_axis(axes[i], x.rank());
    const Dim wrapped = floor_mod(shifts[i], max(x.dim(axis), 1));
    const Values parts = kiln::split(b, x, axis, {x.dim(axis) - wrapped, wrapped});
    x = b.concat({parts[1], parts[0]}, axis);
  }
  return x;
}

template <auto move>
Value move_blocks(const Node& node, Builder& b) {
  const Value x = node.input(0);
  const int64_t size = node.integer("block_size");
  if (x.rank() != 4) fail("the input has rank {}, but must have 4", x.rank());
  if (size < 1) fail("block_size is {}, but must be positive", size);
  if (node.choice<bool>("data_format", {{"NHWC", false}, {"NCHW", true}})) {
    return move(b, x, {size, size}, 1);
  }
  return to_channels_last(b, move(b, to_channels_first(b, x), {size, size}, 1));
}

DType unsigned_like(DType dtype) {
  const int64_t size = size_of(dtype);
  return size == 1 ? DType::U8 : size == 2 ? DType::U16 : size == 4 ? DType::U32 : DType::U64;
}

// Between sizes, the last axis holds the narrow pieces of a wide element, with the low bits first.
Value bitcast(const Node& node, Builder& b) {
  const DType to = node.dtype("type");
  const DType from = node.input(0).dtype();
  const Expr x(b, node.input(0));
  if (size_of(from) == size_of(to)) return kiln::bitcast(x, to);

  const Expr bits = kiln::bitcast(x, unsigned_like(from));
  const DType wide = unsigned_like(size_of(from) > size_of(to) ? from : to);
  const DType narrow = unsigned_like(size_of(from) > size_of(to) ? to : from);
  const int64_t pieces = size_of(wide) / size_of(narrow);
  const Expr shifts = positions(b, pieces, 0, 1, wide) * bit_width(narrow);
  if (bits.dtype() == wide) {
    const Expr shifted = shift_right(bits.reshape(joined(x.shape(), {1})), shifts);
    return kiln::bitcast(shifted.cast(narrow), to);
  }
  const Shape shape = sizes_between(x, 0, x.rank() - 1);
  require_shape(b, "the input", x, joined(shape, {pieces}));
  const Expr whole = shift_left(bits.cast(wide), shifts).reduce(Reduction::Sum, {x.rank() - 1});
  return kiln::bitcast(whole.reshape(shape), to);
}

}  // namespace

Operators movement_operators() {
  return {
      {"Bitcast", bitcast},
      {"BroadcastTo", broadcast_to},
      {"Concat", concat<true>},
      {"ConcatV2", concat<false>},
      {"DepthToSpace", move_blocks<depth_to_space>},
      {"MirrorPad", mirror_pad},
      {"Pack", pack},
      {"Pad", pad},
      {"PadV2", pad},
      {"Reverse", reverse_flagged},
      {"ReverseSequence", reverse_sequence},
      {"ReverseV2", reverse_listed},
      {"Roll", roll},
      {"SpaceToDepth", move_blocks<space_to_depth>},
      {"Split", split},
      {"SplitV", split_v},
      {"Tile", tile},
      {"Transpose", transpose},
      {"Unpack", unpack},
  };
}

}  // namespace kiln::tf
