#include "import/onnx/move_strings.h"

#include <algorithm>

namespace kiln::onnx {
namespace {

// Some of a node's inputs or outputs, with a bit for each. The last bit stands for all the rest.
using Places = uint8_t;
constexpr Places kFirst = 0b001;
constexpr Places kThird = 0b100;
constexpr Places kAll = 0xFF;

bool is_among(size_t index, Places places) {
  return (places >> std::min<size_t>(index, 7) & 1) != 0;
}

struct Mover {
  std::string_view name;
  Places inputs = kFirst;  // that hold the elements
  Places outputs = kFirst;
};

constexpr Mover kMovers[] = {
    {"ArrayFeatureExtractor"},
    {"CenterCropPad"},
    {"Compress"},
    {"Concat", kAll},
    {"DepthToSpace"},
    {"Expand"},
    {"Flatten"},
    {"Gather"},
    {"GatherElements"},
    {"GatherND"},
    {"OneHot", kThird},
    {"Pad", kFirst | kThird},
    {"Reshape"},
    {"ReverseSequence"},
    {"Scatter", kFirst | kThird},
    {"ScatterElements", kFirst | kThird},
    {"ScatterND", kFirst | kThird},
    {"Shape", kFirst, 0},
    {"Size", kFirst, 0},
    {"Slice"},
    {"SpaceToDepth"},
    {"Split", kFirst, kAll},
    {"Squeeze"},
    {"Tile"},
    {"Transpose"},
    {"Trilu"},
    {"Unsqueeze"},
    {"Where", kAll & ~kFirst},
};

}  // namespace

Items import_moving_strings(const Operator& op, const Node& node, Builder& b) {
  Items inputs = node.items();
  if (std::ranges::none_of(inputs, &Item::is_strings)) return op.import(node, b);
  const Mover* mover = std::ranges::find(kMovers, op.name, &Mover::name);
  if (mover == std::end(kMovers)) return op.import(node, b);
  if (node.text("reduction", "none") != "none" || node.has("value"))
    fail(R"(strings can have neither a "reduction" nor a "value")");

  std::vector<size_t> places;
  std::vector<Strings> parts;
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (!inputs[i] || !is_among(i, mover->inputs)) continue;
    if (!inputs[i].is_strings()) fail("input {} holds no strings, but another does", i);
    places.push_back(i);
    parts.push_back(inputs[i].strings());
  }
  parts = in_one_pool(b, std::move(parts));
  for (size_t i = 0; i < places.size(); ++i) inputs[places[i]] = parts[i].spans;

  Items results = op.import(node.with_items(std::move(inputs)), b);
  for (size_t i = 0; i < results.size(); ++i) {
    if (is_among(i, mover->outputs)) results[i] = parts.at(0).with_spans(results[i].tensor());
  }
  return results;
}

}  // namespace kiln::onnx
