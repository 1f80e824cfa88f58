#include "ir/print.h"

#include <unordered_map>

#include "base/format.h"

namespace kiln {
namespace {

std::string spell(const Op& op) {
  const std::string attributes = op.attributes();
  return attributes.empty() ? std::string(op.name()) : format("{}{{{}}}", op.name(), attributes);
}

// Numbers values in the order in which they are first printed.
class Numbering {
 public:
  size_t operator()(Value value) {
    return numbers_.try_emplace(value, numbers_.size()).first->second;
  }

 private:
  std::unordered_map<Value, size_t> numbers_;
};

class TextPrinter {
 public:
  std::string print(const Graph& graph, const std::string& indent) {
    const std::string inner = indent + "  ";
    std::string text = format("graph({}) {{\n", definitions(graph.parameters()));
    for (const Node& node : graph.nodes()) text += inner + print(node, inner) + "\n";
    return text + format("{}return {}\n{}}}", inner, uses(graph.outputs()), indent);
  }

 private:
  std::string print(const Node& node, const std::string& indent) {
    std::string text = node.outputs().empty() ? "" : definitions(node.outputs()) + " = ";
    text += format("{}({})", spell(node.op()), uses(node.inputs()));
    for (const auto& region : node.regions()) text += " " + print(*region, indent);
    return text;
  }

  std::string definitions(const Values& values) {
    return join(values, [&](Value value) {
      const std::string name = value.name().empty() ? "" : format(" \"{}\"", value.name());
      return format("%{}{}: {}", number_(value), name, to_string(value.type()));
    });
  }

  std::string uses(const Values& values) {
    return join(values, [&](Value value) { return format("%{}", number_(value)); });
  }

  Numbering number_;
};

std::string dot_string(const std::string& text) {
  std::string result = "\"";
  for (const char c : text) {
    if (c == '"' || c == '\\' || c == '\n') result += '\\';
    result += c == '\n' ? 'n' : c;
  }
  return result + "\"";
}

// A node's box lists the ops of its regions too.
std::string label(const Node& node) {
  std::string text = spell(node.op());
  for (const auto& region : node.regions()) {
    for (const Node& inner : region->nodes()) text += "\n" + label(inner);
  }
  return text;
}

class GraphvizPrinter {
 public:
  std::string print(const Graph& graph) {
    for (const Value value : graph.parameters())
      add_vertex("input " + value.name(), "ellipse", {}, {value});
    for (const Node& node : graph.nodes())
      add_vertex(label(node), "box", node.inputs(), node.outputs());
    for (const Value value : graph.outputs())
      add_vertex("output " + value.name(), "ellipse", {value}, {});
    return "digraph {\n" + body_ + "}\n";
  }

 private:
  void add_vertex(const std::string& text, const char* shape, const Values& reads,
                  const Values& makes) {
    const int vertex = vertex_count_++;
    body_ += format("  v{} [shape={}, label={}];\n", vertex, shape, dot_string(text));
    for (const Value value : reads) {
      body_ += format("  v{} -> v{} [label={}];\n", makers_[value], vertex,
                      dot_string(to_string(value.type())));
    }
    for (const Value value : makes) makers_[value] = vertex;
  }

  std::string body_;
  int vertex_count_ = 0;
  std::unordered_map<Value, int> makers_;
};

}  // namespace

std::string to_text(const Graph& graph) { return TextPrinter().print(graph, "") + "\n"; }
std::string to_graphviz(const Graph& graph) { return GraphvizPrinter().print(graph); }

}  // namespace kiln
