#include "import/tf/text.h"

#include <algorithm>

#include "base/format.h"
#include "import/tf/data_type.h"
#include "import/tf/inspect.h"

namespace kiln::tf {
namespace {

constexpr const char* kUnknown = "...";
// A few nodes could stand for a text of any length, or form a cycle.
constexpr int kMaxNodes = 256;
constexpr size_t kMaxLength = 2048;

std::string text_attribute(const proto::Node& node, std::string_view name, const char* otherwise) {
  const auto* text = find_attribute<std::string>(node, name);
  return text != nullptr ? text->substr(0, kMaxLength) : otherwise;
}

bool joins_strings(const proto::Node& node) {
  const auto* type = find_attribute<proto::DataType>(node, "T");
  return node.op == "StringJoin" || (node.op == "Add" && type != nullptr && *type == kString);
}

class Speller {
 public:
  Speller(const proto::Graph& graph, const FindText& find) : graph_(graph), find_(find) {}

  std::string spell(proto::Endpoint tensor) {
    if (++visits_ > kMaxNodes) return kUnknown;
    std::string text = spell(graph_.nodes[tensor.node], tensor);
    return text.size() > kMaxLength ? text.substr(0, kMaxLength) + kUnknown : text;
  }

 private:
  std::string spell(const proto::Node& node, proto::Endpoint tensor) {
    if (const proto::List* strings = strings_of(node, tensor))
      return join(strings->texts, std::identity(), " ");
    if (forwards_input(node) && !node.inputs.empty()) return spell(node.inputs[0]);
    if (node.op == "StringFormat") return fill_template(node);
    if (!joins_strings(node)) return kUnknown;
    const std::string separator = text_attribute(node, "separator", "");
    return join(node.inputs, [&](proto::Endpoint part) { return spell(part); }, separator.c_str());
  }

  const proto::List* strings_of(const proto::Node& node, proto::Endpoint tensor) const {
    if (node.op == "Const") return find_attribute<proto::List>(node, "value");
    const Text* given = is_placeholder(node) ? find_(tensor) : nullptr;
    return given != nullptr ? &given->value() : nullptr;
  }

  std::string fill_template(const proto::Node& node) {
    const std::string pattern = text_attribute(node, "template", "%s");
    const std::string hole = text_attribute(node, "placeholder", "%s");
    std::string text;
    size_t done = 0;
    for (const proto::Endpoint input : node.inputs) {
      const size_t place = pattern.find(hole, done);
      if (place == std::string::npos) break;
      text += pattern.substr(done, place - done) + spell(input);
      done = place + hole.size();
    }
    return text + pattern.substr(done);
  }

  const proto::Graph& graph_;
  const FindText& find_;
  int visits_ = 0;
};

}  // namespace

std::string spell(const proto::Graph& graph, proto::Endpoint tensor, const FindText& find) {
  return Speller(graph, find).spell(tensor);
}

std::string printable(std::string text) {
  std::ranges::replace_if(text, [](unsigned char c) { return c < ' ' || c == '\x7f'; }, ' ');
  return text;
}

}  // namespace kiln::tf
