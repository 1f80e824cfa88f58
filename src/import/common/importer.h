#pragma once

#include <vector>

#include "ops/builder.h"

namespace kiln {

// Builds the results of a format's `Node`. Where there are several, those that nothing reads may be
// null or missing. An `Item` is a tensor, or whatever else the format passes between nodes.
template <class Node, class Item>
class BasicImporter {
 public:
  using Items = std::vector<Item>;
  using OneResult = Value (*)(const Node&, Builder&);
  using ManyResults = Values (*)(const Node&, Builder&);
  using ItemResults = Items (*)(const Node&, Builder&);

  // NOLINTBEGIN(google-explicit-constructor)
  BasicImporter(OneResult function) : one_(function) {}
  BasicImporter(ManyResults function) : many_(function) {}
  BasicImporter(ItemResults function) : items_(function) {}
  // NOLINTEND(google-explicit-constructor)

  Items operator()(const Node& node, Builder& b) const {
    if (one_ != nullptr) return {one_(node, b)};
    if (items_ != nullptr) return items_(node, b);
    const Values values = many_(node, b);
    return {values.begin(), values.end()};
  }

 private:
  OneResult one_ = nullptr;
  ManyResults many_ = nullptr;
  ItemResults items_ = nullptr;
};

}  // namespace kiln
