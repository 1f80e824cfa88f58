#include "import/tf/ops/layout.h"

#include <algorithm>

#include "compose/blocks.h"

namespace kiln::tf {

Layout::Layout(const Node& node, Builder& b, int spatial_rank)
    : b_(b),
      rank_(spatial_rank + 2),
      channels_last_(node.choice<bool>("data_format", {{"NHWC", true},
                                                       {"NDHWC", true},
                                                       {"CHANNELS_LAST", true},
                                                       {"NCHW", false},
                                                       {"NCDHW", false},
                                                       {"CHANNELS_FIRST", false}})) {}

Expr Layout::channels_first(Value x) const {
  if (x.rank() != rank_)
    fail("the input has shape {}, but needs {} axes", to_string(x.shape()), rank_);
  return {b_, channels_last_ ? to_channels_first(b_, x) : x};
}

Value Layout::declared(Value channels_first) const {
  return channels_last_ ? to_channels_last(b_, channels_first) : channels_first;
}

Shape Layout::channels_first(std::string_view name, Shape list) const {
  if (std::ssize(list) != rank_) fail("{} {} must have {} entries", name, to_string(list), rank_);
  if (channels_last_) std::rotate(list.begin() + 1, list.end() - 1, list.end());
  return list;
}

Sizes Layout::spatial(std::string_view name, const Sizes& list, int64_t neutral) const {
  const Sizes all = to_sizes(channels_first(name, to_shape(list)));
  if (all[0] != neutral || all[1] != neutral)
    fail("{} {} must be {} for the batch and the channels", name, to_string(list), neutral);
  return {all.begin() + 2, all.end()};
}

}  // namespace kiln::tf
