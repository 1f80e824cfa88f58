#include "import/onnx/onnx.h"

#include <algorithm>

#include "base/error.h"
#include "base/nearest.h"
#include "import/onnx/decode.h"
#include "import/onnx/element_type.h"
#include "import/onnx/lower.h"
#include "import/onnx/nchwc/layout.h"
#include "import/onnx/pasts.h"
#include "import/onnx/support.h"

namespace kiln::onnx {
namespace {

// Every tensor of the main graph, with what the file says of its type, if anything.
using Declarations = std::map<std::string_view, const proto::ValueInfo*>;

Declarations declarations_of(const proto::Graph& graph) {
  Declarations declarations;
  for (const std::string_view name : inputs_and_initializers(graph)) declarations[name] = nullptr;
  for (const proto::Node& node : graph.nodes) {
    for (const std::string& name : node.outputs) {
      if (!name.empty()) declarations[name] = nullptr;
    }
  }
  for (const auto* infos : {&graph.value_info, &graph.outputs, &graph.inputs}) {
    for (const proto::ValueInfo& info : *infos) {
      if (declarations.contains(info.name)) declarations[info.name] = &info;
    }
  }
  return declarations;
}

// The model's own copies of the names of a cut.
Names find_names(const std::vector<std::string>& wanted, const Declarations& declarations) {
  Names names;
  for (const std::string& name : wanted) {
    const auto found = declarations.find(name);
    if (found == declarations.end()) {
      Names all;
      for (const auto& declaration : declarations) all.push_back(declaration.first);
      fail("the model has no tensor \"{}\"; the nearest names are {}", name, nearest(name, all));
    }
    names.push_back(found->first);
  }
  return names;
}

Names names_in(const Cut& cut) {
  Names names(cut.inputs.begin(), cut.inputs.end());
  names.insert(names.end(), cut.outputs.begin(), cut.outputs.end());
  return names;
}

NameSet initializer_names(const proto::Graph& graph) {
  NameSet names;
  for (const StoredTensor& tensor : graph.initializers) names.insert(tensor.name);
  return names;
}

// Old files list their initializers as inputs too.
Names true_inputs(const proto::Graph& graph) {
  const NameSet initializers = initializer_names(graph);
  Names names = names_of(graph.inputs);
  std::erase_if(names, [&](std::string_view name) { return initializers.contains(name); });
  return names;
}

void check_distinct(const Names& inputs) {
  NameSet seen;
  for (const std::string_view name : inputs) {
    if (!seen.insert(name).second) fail("input \"{}\" is listed twice", name);
  }
}

// Once the inputs are given, only initializers may be left to read.
void check_free_names(const proto::Graph& graph, const Schedule& plan) {
  const NameSet initializers = initializer_names(graph);
  for (const std::string_view name : plan.free_names) {
    if (initializers.contains(name)) continue;
    if (inputs_and_initializers(graph).contains(name)) {
      fail("the outputs also need \"{}\"; add it to the inputs", name);
    }
    for (const proto::Node* node : plan.nodes) {
      const Names read = names_read_by(*node);
      if (std::find(read.begin(), read.end(), name) != read.end()) {
        fail(R"(node "{}" reads "{}", which nothing defines)", node->name, name);
      }
    }
    fail("nothing defines output \"{}\"", name);
  }
}

Guards::DeclaredShape declared_shape(const proto::ValueInfo& info) {
  if (!info.shape) return std::nullopt;
  std::vector<Guards::DeclaredSize> shape;
  for (const WrittenSize& size : *info.shape) {
    shape.push_back({size.number, size.name == "?" ? "" : size.name});  // which need not be equal
  }
  return shape;
}

// The shape is that of its numbers, which for a sequence of maps have a row for each.
Port map_port(std::string_view name, const proto::ValueInfo& info) {
  const bool has_strings = info.key_type == kStringType;
  if (!has_strings && find_dtype(info.key_type.value_or(0)) != DType::I64)
    fail("\"{}\" is a map, whose keys must be strings or int64", name);
  if (info.element_type == kStringType) fail("\"{}\": a map to strings is not supported", name);
  std::vector<Guards::DeclaredSize> shape(info.is_sequence ? 2 : 1, {.may_be_empty = true});
  return {.name = std::string(name),
          .dtype = find_dtype(info.element_type),
          .shape = std::move(shape),
          .is_optional = info.is_optional,
          .content = has_strings ? Content::MapFromStrings : Content::MapFromIntegers};
}

Port port(std::string_view name, const proto::ValueInfo* info) {
  if (info == nullptr) return {std::string(name)};
  if (!info->is_supported) {
    fail("\"{}\" is no tensor, map, sequence of those or optional; nothing else is supported",
         name);
  }
  if (info->key_type) return map_port(name, *info);
  Port made{std::string(name), find_dtype(info->element_type), declared_shape(*info),
            info->is_sequence, info->is_optional};
  if (info->element_type != kStringType) return made;
  if (info->is_sequence) fail("\"{}\": a sequence of string tensors is not supported", name);
  made.dtype = DType::I64;
  made.content = Content::Strings;
  return made;
}

Port input_port(std::string_view name, const proto::ValueInfo* info) {
  Port input = port(name, info);
  if (info != nullptr && info->key_type && info->is_sequence)
    fail("input \"{}\": a sequence of maps can only be an output", name);
  if (input.dtype) return input;
  if (info != nullptr && info->element_type != 0) {
    fail("input \"{}\": {}", name, unsupported_type(info->element_type));
  }
  input.dtype = DType::F32;
  return input;
}

Item to_item(const Structure& structure, std::span<const Value> values) {
  if (structure.is_sequence) return Sequence::of({values.begin(), values.end()});
  switch (structure.content) {
    case Content::Strings: return Strings{values[0], values[1]};
    case Content::MapFromIntegers: return Item::map(values[1], values[0]);
    case Content::MapFromStrings: return Item::map(Strings{values[1], values[2]}, values[0]);
    default: return structure.is_none() ? Item::none() : values[0];
  }
}

Content content_of(const Item& item) {
  if (!item.is_map()) return item.is_strings() ? Content::Strings : Content::Numbers;
  return item.map_keys().is_strings() ? Content::MapFromStrings : Content::MapFromIntegers;
}

void add_output(Builder& b, Flattened<Value>& outputs, const Item& item) {
  if (item.is_variant()) return kiln::add_output(b, outputs, item.variant());
  if (!item.is_sequence() || item.sequence().is_listed())
    return outputs.add(item.values(), item.is_sequence(), content_of(item));
  const Chunk all = item.sequence().pack(b);
  outputs.add(all.tensors(), /*is_sequence=*/true);
  outputs.structures.back().packing = all.table ? Packing::Ragged : Packing::Stacked;
}

class OnnxSource final : public Source {
 public:
  OnnxSource(Storage& storage, const Cut& cut, CustomOperators custom)
      : model_(proto::decode_model(storage.model(), storage)), custom_(std::move(custom)) {
    resolve_nchwc(model_, names_in(cut));
    const proto::Graph& graph = model_.graph;
    const Declarations declarations = declarations_of(graph);
    const Names outputs =
        cut.outputs.empty() ? names_of(graph.outputs) : find_names(cut.outputs, declarations);
    if (outputs.empty()) fail("the model has no outputs");
    const Names inputs =
        cut.inputs.empty() ? own_inputs(outputs, cut) : find_names(cut.inputs, declarations);
    check_distinct(inputs);

    const Schedule plan = schedule(graph, outputs, {inputs.begin(), inputs.end()});
    check_operators(plan.nodes, model_, custom_);
    check_free_names(graph, plan);
    nodes_ = plan.nodes;
    for (const auto name : inputs) inputs_.push_back(input_port(name, declarations.at(name)));
    mark_pasts(graph, inputs_);
    for (const auto name : outputs) outputs_.push_back(port(name, declarations.at(name)));
    keep_initializers({plan.free_names.begin(), plan.free_names.end()});
  }

  const std::vector<Port>& inputs() const override { return inputs_; }
  const std::vector<Port>& outputs() const override { return outputs_; }

  std::set<std::string> constant_inputs() const override {
    const NameSet initializers = initializer_names(model_.graph);
    std::set<std::string> names;
    for (const proto::ValueInfo& input : model_.graph.inputs) {
      if (initializers.contains(input.name)) names.insert(input.name);
    }
    for (const Port& input : inputs_) names.erase(input.name);
    return names;
  }

  Flattened<Value> lower(Builder& b, const Flattened<Value>& inputs,
                         const RandomStreams& streams) const override {
    return with_most_freedom(b, Freedom::None, [&](Builder& fresh, Freedom freedom) {
      return build(fresh, inputs, Scope(model_, custom_, fresh, streams, freedom));
    });
  }

 private:
  Flattened<Value> build(Builder& b, const Flattened<Value>& inputs, Scope scope) const {
    inputs.for_each([&](size_t index, const Structure& structure, std::span<const Value> values) {
      scope.define(inputs_[index].name, to_item(structure, values));
    });
    for (const proto::Node* node : nodes_) scope.import(*node);
    Flattened<Value> results;
    for (const Port& output : outputs_) add_output(b, results, scope.item(output.name));
    return results;
  }

  // A whole model keeps even the inputs that it ignores, since its callers supply them.
  Names own_inputs(const Names& outputs, const Cut& cut) const {
    Names inputs = true_inputs(model_.graph);
    if (cut.outputs.empty()) return inputs;
    const Names free_names = schedule(model_.graph, outputs).free_names;
    const NameSet needed(free_names.begin(), free_names.end());
    std::erase_if(inputs, [&](std::string_view name) { return !needed.contains(name); });
    return inputs;
  }

  // Frees the rest. Those that cannot be used fail here, even if lowering has to wait for a run.
  void keep_initializers(const NameSet& needed) {
    for (StoredTensor& tensor : model_.graph.initializers) {
      if (!tensor.strings) tensor.value = needed.contains(tensor.name) ? tensor.get() : Tensor();
    }
  }

  proto::Model model_;
  CustomOperators custom_;
  std::vector<const proto::Node*> nodes_;
  std::vector<Port> inputs_;
  std::vector<Port> outputs_;
};

}  // namespace

std::unique_ptr<Source> open(std::shared_ptr<ModelFiles> files, const Cut& cut,
                             CustomOperators custom) {
  Storage storage(std::move(files));
  return std::make_unique<OnnxSource>(storage, cut, std::move(custom));
}

Description describe(std::shared_ptr<ModelFiles> files) {
  Storage storage(std::move(files));
  const proto::Model model = proto::decode_model(storage.model(), storage);
  const proto::Graph& graph = model.graph;
  const NameSet initializers = initializer_names(graph);
  const auto written = [&](const std::vector<proto::ValueInfo>& infos) {
    std::vector<WrittenPort> ports;
    ports.reserve(infos.size());
    for (const proto::ValueInfo& info : infos) {
      ports.push_back({info.name, info.element_type, info.shape, initializers.contains(info.name)});
    }
    return ports;
  };
  return {model.metadata,         graph.name,
          graph.doc_string,       written(graph.inputs),
          written(graph.outputs), {initializers.begin(), initializers.end()},
          storage.has_external()};
}

}  // namespace kiln::onnx
