#include "targets/common/fusion.h"

#include <algorithm>

#include "base/format.h"
#include "ops/indexing.h"
#include "ops/label.h"

namespace kiln {
namespace {

bool is_streamed(Value parameter) {
  return parameter.is_output() || std::ranges::any_of(parameter.users(), [&](const Node* user) {
           for (size_t i = 0; i < user->inputs().size(); ++i) {
             if (user->input(i) == parameter && is_elementwise_input(*user, i)) return true;
           }
           return false;
         });
}

}  // namespace

std::vector<std::pair<Value, View>> Fusion::loads() const {
  std::vector<std::pair<Value, View>> found;
  for (const Value parameter : body.parameters()) {
    const View& view = input(parameter);
    if (is_streamed(parameter) && !is_immediate(view)) found.emplace_back(parameter, view);
  }
  for (const Node& node : body.nodes()) {
    if (const auto* gather = node.as<Gather>()) {
      View data = input(node.input(0));
      for (const int axis : gather->axes) data.strides[axis] = 0;
      found.emplace_back(node.output(), std::move(data));
    }
  }
  return found;
}

bool is_immediate(const View& view) {
  return view.is_constant() && view.buffer->contents.count() > 0 &&
         std::ranges::all_of(view.strides, [](const Dim& stride) { return stride == 0; });
}

std::vector<View> Fusion::streams() const {
  std::vector<View> views = outputs;
  for (auto& [value, view] : loads()) views.push_back(std::move(view));
  return views;
}

const Node* find_reduction(const Graph& body) {
  const auto found = std::ranges::find_if(
      body.nodes(), [](const Node& node) { return node.as<Reduce>() != nullptr; });
  return found == body.nodes().end() ? nullptr : &*found;
}

std::string describe(const Fusion& fusion) {
  const Node* anchor = fusion.anchor;
  std::vector<std::string_view> names;
  for (const Node& node : fusion.body.nodes()) {
    if (&node != anchor) names.push_back(label(node));
  }
  const std::string text = join(names, [](std::string_view name) { return name; });
  return anchor != nullptr && !text.empty() ? " + " + text : text;
}

std::string describe(const Window& window) {
  const auto spell = [](int64_t number) { return std::to_string(number); };
  const int64_t stride = std::ranges::max(window.stride);
  return join(window.size, spell, "x") + (stride > 1 ? "/" + spell(stride) : "");
}

}  // namespace kiln
