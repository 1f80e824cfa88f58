#pragma once

#include <functional>

#include "import/tf/item.h"
#include "import/tf/proto.h"

namespace kiln::tf {

// A constant of strings. It may be passed on, and serve as a message, but nothing computes on it.
class Text final : public Object {
 public:
  explicit Text(const proto::List& value) : value_(value) {}

  std::string describe() const override { return "an unusable constant: text is not supported"; }
  const proto::List& value() const { return value_; }

 private:
  const proto::List& value_;
};

using FindText = std::function<const Text*(proto::Endpoint)>;

// A tensor as part of a message, with "..." for all that only a run could tell. `find` gives what a
// placeholder stands for, or null.
std::string spell(const proto::Graph& graph, proto::Endpoint tensor, const FindText& find);

// With spaces for the control characters, which could cut a message short or steer a terminal.
std::string printable(std::string text);

}  // namespace kiln::tf
