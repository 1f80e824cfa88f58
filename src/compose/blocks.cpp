#include "compose/blocks.h"

#include "compose/shapes.h"

// Space is split and merged with the channels last, so that a target which keeps them there moves
// whole pixels, or nothing at all.
namespace kiln {
namespace {

Axes channels_last_order(int rank) {
  Axes order = axis_range(1, rank);
  order.front() = 0;
  order.push_back(1);
  return order;
}

// [batch, group, block..., channel, blocks...]
Shape deep_shape(const Dim& batch, const Dim& groups, const Sizes& block, const Dim& channels,
                 const Shape& blocks) {
  return joined(joined({batch, groups}, to_shape(block)), joined({channels}, blocks));
}

// From a deep_shape to [batch, blocks, block, blocks, block, ..., group, channel].
Axes interleaving(int spatial_rank) {
  Axes order = {0};
  for (int i = 0; i < spatial_rank; ++i) order.insert(order.end(), {3 + spatial_rank + i, 2 + i});
  order.insert(order.end(), {1, 2 + spatial_rank});
  return order;
}

// Of `total`, which is `groups` times as many. No groups have no channels.
Dim per_group(const Dim& total, const Dim& groups) {
  return groups == 0 ? Dim(0) : floor_div(total, groups);
}

}  // namespace

Value depth_to_space(Builder& b, Value x, const Sizes& block, const Dim& groups) {
  const int64_t area = element_count(block);
  b.require(equal(floor_mod(x.dim(1), area), 0), "{} channels cannot fill blocks of {}",
            {x.dim(1), area});
  const Dim channels = floor_div(x.dim(1), area);
  const Shape blocks(x.shape().begin() + 2, x.shape().end());
  Shape merged = {x.dim(0)};
  for (size_t i = 0; i < block.size(); ++i) merged.push_back(blocks[i] * block[i]);
  merged.push_back(channels);
  const Value deep =
      b.reshape(x, deep_shape(x.dim(0), groups, block, per_group(channels, groups), blocks));
  return to_channels_first(b, b.reshape(b.transpose(deep, interleaving(x.rank() - 2)), merged));
}

Value space_to_depth(Builder& b, Value x, const Sizes& block, const Dim& groups) {
  Shape blocks;
  for (int axis = 2; axis < x.rank(); ++axis) {
    b.require(equal(floor_mod(x.dim(axis), block[axis - 2]), 0),
              "axis {} has size {}, which is no multiple of the block's {}",
              {axis, x.dim(axis), block[axis - 2]});
    blocks.push_back(floor_div(x.dim(axis), block[axis - 2]));
  }
  const Shape deep = deep_shape(x.dim(0), groups, block, per_group(x.dim(1), groups), blocks);
  const Axes order = interleaving(x.rank() - 2);
  const Value split = b.reshape(to_channels_last(b, x), permuted(deep, order));
  return b.reshape(b.transpose(split, inverse(order)),
                   joined({x.dim(0), x.dim(1) * element_count(block)}, blocks));
}

Value to_channels_last(Builder& b, Value x) {
  return b.transpose(x, channels_last_order(x.rank()));
}

Value to_channels_first(Builder& b, Value x) {
  return b.transpose(x, inverse(channels_last_order(x.rank())));
}

}  // namespace kiln
