#include "import/onnx/nchwc/layout.h"

#include <algorithm>
#include <array>
#include <unordered_map>

#include "base/error.h"
#include "import/onnx/nchwc/filters.h"
#include "import/onnx/schedule.h"
#include "import/onnx/support.h"

namespace kiln::onnx {
namespace {

constexpr std::string_view kDomain = "com.microsoft.nchwc";

constexpr auto kPointwise = std::to_array<std::string_view>(
    {"Add",       "Clip",     "Div",       "Elu",      "Erf", "FastGelu", "Gelu",  "HardSigmoid",
     "HardSwish", "Identity", "LeakyRelu", "Max",      "Min", "Mish",     "Mul",   "QuickGelu",
     "Relu",      "Selu",     "Sigmoid",   "Softplus", "Sub", "Sum",      "Swish", "Tanh"});

bool has_nchwc(const proto::Graph& graph) {
  return std::ranges::any_of(graph.nodes, [](const proto::Node& node) {
    return node.domain == kDomain ||
           std::ranges::any_of(subgraphs(node),
                               [](const proto::Graph* body) { return has_nchwc(*body); });
  });
}

int64_t integer(const proto::Node& node, std::string_view name, int64_t otherwise) {
  const auto found = node.attributes.find(name);
  const auto* value =
      found != node.attributes.end() ? std::get_if<int64_t>(&found->second) : nullptr;
  return value != nullptr ? *value : otherwise;
}

// What the graphs of a model say about one size of block.
struct Hypothesis {
  int64_t block;
  bool fits = true;
  std::map<std::string, Tensor> filters;  // by name
};

// Follows the blocked values through a copy of one graph, and rewrites it for one size of block.
class Resolver {
 public:
  Resolver(proto::Graph graph, Hypothesis& hypothesis, const Resolver* outer = nullptr)
      : graph_(std::move(graph)), hypothesis_(hypothesis), outer_(outer) {
    for (const StoredTensor& tensor : graph_.initializers) constants_[tensor.name] = &tensor;
    for (const auto* infos : {&graph_.inputs, &graph_.value_info}) {
      for (const proto::ValueInfo& info : *infos) declared_[info.name] = &info;
    }
  }

  proto::Graph resolve(const Names& cut = {}) && {
    const Names outputs = names_of(graph_.outputs);
    Names wanted = outputs;
    wanted.insert(wanted.end(), cut.begin(), cut.end());
    for (const proto::Node* scheduled : schedule(graph_, wanted).nodes) {
      proto::Node& node = graph_.nodes[scheduled - graph_.nodes.data()];
      with_context([&] { return format("node \"{}\" ({})", node.name, full_name(node)); },
                   [&] { visit(node); });
    }
    for (const std::string_view name : outputs) {
      if (blocked_.contains(name))
        fail("output \"{}\" is in blocks of channels, and needs a ReorderOutput", name);
    }
    for (const std::string_view name : cut) {
      if (blocked_.contains(name))
        fail("the model cannot be cut at \"{}\", which is in blocks of channels (NCHWc)", name);
    }
    return std::move(graph_);
  }

 private:
  using Channels = std::optional<int64_t>;  // with their padding, if the file tells

  int64_t block() const { return hypothesis_.block; }
  void expect(bool condition) { hypothesis_.fits &= condition; }
  bool is_blocked(const std::string& name) const { return blocked_.contains(name); }

  std::optional<Tensor> constant(const proto::Node& node, size_t input) const {
    if (input >= node.inputs.size()) return std::nullopt;
    const auto found = constants_.find(node.inputs[input]);
    if (found != constants_.end()) return found->second->get();
    return outer_ != nullptr ? outer_->constant(node, input) : std::nullopt;
  }

  void visit(proto::Node& node) {
    for (auto& [name, value] : node.attributes) {
      auto* body = std::get_if<std::shared_ptr<const proto::Graph>>(&value);
      if (body == nullptr) continue;
      for (const std::string_view read : names_read_by(node)) {
        if (blocked_.contains(read)) refuse();
      }
      if (has_nchwc(**body))
        *body = std::make_shared<proto::Graph>(Resolver(**body, hypothesis_, this).resolve());
    }
    const auto is_in_blocks = [&](const std::string& name) { return is_blocked(name); };
    if (node.domain != kDomain && std::ranges::none_of(node.inputs, is_in_blocks)) return;
    if (node.inputs.empty() || node.outputs.size() != 1) refuse();
    if (node.domain != kDomain) {
      blocked_[node.outputs[0]] = pass_through(node);
    } else if (node.op_type == "ReorderOutput") {
      const Channels padded = channels_of(node.inputs[0]);
      expect(!padded || padded == rounded_up(integer(node, "channels", 0)));
    } else {
      node.attributes.insert_or_assign(std::string(kNchwcBlockSize), block());
      blocked_[node.outputs[0]] = node.op_type == "Conv"           ? convolve(node)
                                  : node.op_type == "ReorderInput" ? reorder(node)
                                                                   : channels_of(node.inputs[0]);
    }
  }

  [[noreturn]] static void refuse() {
    fail("this use of values in ONNX Runtime's blocks of channels (NCHWc) is not supported");
  }

  Channels channels_of(const std::string& name) const {
    if (!is_blocked(name))
      fail("\"{}\" is not in blocks of channels, and needs a ReorderInput", name);
    return blocked_.at(name);
  }

  Channels rounded_up(Channels count) const {
    if (!count || *count < 1 || *count > kMaxSize) return std::nullopt;
    return (*count + block() - 1) / block() * block();
  }

  Channels reorder(const proto::Node& node) const {
    if (is_blocked(node.inputs[0])) refuse();
    const auto found = declared_.find(node.inputs[0]);
    if (found == declared_.end() || !found->second->shape || found->second->shape->size() != 4)
      return std::nullopt;
    return rounded_up(
        (*found->second->shape)[integer(node, "channels_last", 0) != 0 ? 3 : 1].number);
  }

  // An input with fewer channels than a block is read as it is.
  Channels convolve(const proto::Node& node) {
    const std::optional<Tensor> filters = constant(node, 1);
    if (!filters || filters->rank() != 4 || filters->dtype() != DType::F32)
      fail("the weights must be an initializer of f32 with 4 axes");
    if (node.inputs.size() > 3 && !node.inputs[3].empty()) channels_of(node.inputs[3]);
    hypothesis_.filters.emplace(node.inputs[1], *filters);
    const int64_t outputs = filters->sizes()[0];
    const int64_t inputs = filters->sizes()[1];
    const int64_t groups = std::max<int64_t>(integer(node, "group", 1), 1);
    expect(outputs % block() == 0);
    if (!is_blocked(node.inputs[0])) {
      expect(inputs < block() && groups == 1);
    } else if (inputs != 1 || groups != outputs) {
      const Channels given = channels_of(node.inputs[0]);
      expect(inputs % block() == 0 && outputs / groups % block() == 0 &&
             (!given || *given / groups == inputs));
    }
    return outputs;
  }

  // For an operator of another domain.
  Channels pass_through(proto::Node& node) {
    if (!node.domain.empty() && node.domain != "com.microsoft") refuse();
    if (node.op_type == "Reshape") return drop_reshape(node);
    if (node.op_type == "Concat" && integer(node, "axis", 0) == 1) return concatenate(node);
    if (std::ranges::count(kPointwise, node.op_type) == 0) refuse();
    Channels channels;
    for (size_t i = 0; i < node.inputs.size(); ++i) {
      if (is_blocked(node.inputs[i])) {
        channels = std::max(channels, channels_of(node.inputs[i]));
      } else if (const auto number = constant(node, i);
                 !node.inputs[i].empty() && (!number || number->count() != 1)) {
        refuse();
      }
    }
    return channels;
  }

  Channels concatenate(const proto::Node& node) const {
    Channels total = 0;
    for (const std::string& input : node.inputs) {
      const Channels part = channels_of(input);
      total = total && part ? rounded_up(*total + *part) : std::nullopt;
    }
    return total;
  }

  // Operands that may have to broadcast are reshaped to [0, C / block, 0, 0, block], and back.
  Channels drop_reshape(proto::Node& node) {
    const std::optional<Tensor> given = constant(node, 1);
    if (!given || (given->count() != 4 && given->count() != 5)) refuse();
    const Sizes shape = given->integers();
    if (shape[0] != 0 || shape[2] != 0 || shape[3] != 0) refuse();
    if (shape.size() == 5) expect(shape[4] == block());
    node.op_type = "Identity";
    node.inputs.resize(1);
    return channels_of(node.inputs[0]);
  }

  proto::Graph graph_;
  Hypothesis& hypothesis_;
  const Resolver* outer_;
  std::unordered_map<std::string_view, const StoredTensor*> constants_;
  std::unordered_map<std::string_view, const proto::ValueInfo*> declared_;
  std::unordered_map<std::string_view, Channels> blocked_;
};

Hypothesis tested(const proto::Graph& graph, const Names& cut, int64_t block) {
  Hypothesis hypothesis{block};
  Resolver(graph, hypothesis).resolve(cut);
  return hypothesis;
}

int64_t stated_block_size(const proto::Graph& graph, const Names& cut, const std::string& text) {
  if (text != "8" && text != "16")
    fail("the metadata {} is \"{}\", but must be 8 or 16", kNchwcBlockSize, text);
  const int64_t block = std::stoi(text);
  if (!tested(graph, cut, block).fits)
    fail("the metadata {} is {}, which does not fit the model's shapes", kNchwcBlockSize, block);
  return block;
}

int64_t deduced_block_size(const proto::Graph& graph, const Names& cut) {
  const Hypothesis narrow = tested(graph, cut, 8);
  const Hypothesis wide = tested(graph, cut, 16);
  if (!narrow.fits && !wide.fits)
    fail("the shapes of the {} operators fit neither blocks of 8 channels nor of 16", kDomain);
  if (!narrow.fits) return wide.block;
  if (!wide.fits || wide.filters.empty()) return narrow.block;  // only filters depend on it
  Tensors filters;
  for (const auto& [name, tensor] : wide.filters) filters.push_back(tensor);
  if (const std::optional<int64_t> block = block_size_of_filters(filters)) return *block;
  fail(
      "ONNX Runtime saved this model for one kind of processor, and nothing in it tells whether "
      "its weights are in blocks of 8 channels or of 16. Use the original model, or one saved "
      "with ORT_ENABLE_EXTENDED; or add the metadata {} to it: 16 if it was saved with AVX-512 or "
      "on Arm, and otherwise 8",
      kNchwcBlockSize);
}

}  // namespace

void resolve_nchwc(proto::Model& model, const Names& cut) {
  if (!has_nchwc(model.graph)) return;
  const auto& properties = model.metadata.properties;
  const auto stated = properties.find(std::string(kNchwcBlockSize));
  Hypothesis known{stated != properties.end() ? stated_block_size(model.graph, cut, stated->second)
                                              : deduced_block_size(model.graph, cut)};
  model.graph = Resolver(std::move(model.graph), known).resolve(cut);
}

}  // namespace kiln::onnx
