#include "import/tf/tf.h"

#include <protozero/exception.hpp>

#include "import/common/items.h"
#include "import/tf/assertions.h"
#include "import/tf/checkpoint.h"
#include "import/tf/dead_assignments.h"
#include "import/tf/decode.h"
#include "import/tf/inspect.h"
#include "import/tf/lower.h"
#include "import/tf/registry.h"
#include "import/tf/saved_model.h"
#include "import/tf/schedule.h"
#include "import/tf/support.h"

namespace kiln::tf {
namespace {

class TensorFlowSource final : public Source {
 public:
  TensorFlowSource(Format format, Storage& storage, const Cut& cut, Checksums checksums) {
    const std::string_view bytes = storage.model();
    Contents contents = format == Format::SavedModel
                            ? decode_saved_model(bytes, cut.signature, storage)
                            : Contents{proto::decode_graph(bytes, storage)};
    model_ = std::move(contents.model);
    const proto::Graph& graph = model_.graph;
    const auto absent = [&](int index) {
      const proto::Node& node = graph.nodes[index];
      if (is_placeholder(node)) return !cut.inputs.empty();  // or else it becomes an input
      return is_variable(node) && !contents.checkpoint_keys.contains(index);
    };
    const proto::Endpoints given = endpoints_of(listed_inputs(graph, contents.signature, cut));
    drop_dead_assignments(model_, endpoints_of(chosen_outputs(graph, contents.signature, cut)),
                          given);
    prepare_assertions(model_, given, absent);
    const Signature signature = apply_cut(graph, contents.signature, cut);
    input_ends_ = endpoints_of(signature.inputs);
    output_ends_ = endpoints_of(signature.outputs);

    const std::vector<int> nodes = schedule(graph, output_ends_, input_ends_);
    read_variables(nodes, contents.checkpoint_keys, storage, checksums);
    check_operators(model_, nodes);
    for (const Terminal& input : signature.inputs) inputs_.push_back(input_port(graph, input));
    for (const Terminal& output : signature.outputs) outputs_.push_back(output_port(graph, output));
    keep_constants(nodes);
  }

  const std::vector<Port>& inputs() const override { return inputs_; }
  const std::vector<Port>& outputs() const override { return outputs_; }

  std::set<std::string> constant_inputs() const override {
    std::set<std::string> names;
    for (const proto::Node& node : model_.graph.nodes) {
      if (node.op == "PlaceholderWithDefault") names.insert(node.name);
    }
    for (const proto::Endpoint input : input_ends_)
      names.erase(model_.graph.nodes[input.node].name);
    return names;
  }

  Flattened<Value> lower(Builder& b, const Flattened<Value>& inputs,
                         const RandomStreams& streams) const override {
    return with_most_freedom(b, Freedom::Lengths, [&](Builder& fresh, Freedom freedom) {
      const Items items = tf::lower(model_, fresh, streams, freedom, input_ends_,
                                    to_items(inputs.tensors), output_ends_);
      Flattened<Value> results;
      for (size_t i = 0; i < items.size(); ++i) {
        with_context([&] { return format("output \"{}\"", outputs_[i].name); },
                     [&] { add_output(fresh, results, numbers_of(items[i])); });
      }
      return results;
    });
  }

 private:
  void read_variables(const std::vector<int>& nodes, const std::map<int, std::string>& keys,
                      Storage& storage, Checksums checksums) {
    std::optional<Checkpoint> checkpoint;
    for (const int index : nodes) {
      proto::Node& node = model_.graph.nodes[index];
      if (!is_variable(node) || !keys.contains(index)) continue;
      if (!checkpoint) checkpoint.emplace(storage, checksums);
      node.attributes["value"] = with_context([&] { return format("variable \"{}\"", node.name); },
                                              [&] { return checkpoint->tensor(keys.at(index)); });
    }
  }

  // Frees the rest. Text stays, for messages.
  void keep_constants(const std::vector<int>& nodes) {
    const std::set<int> needed(nodes.begin(), nodes.end());
    for (int i = 0; i < model_.graph.nodes.size(); ++i) {
      proto::Node& node = model_.graph.nodes[i];
      if (!needed.contains(i) && find_attribute<StoredTensor>(node, "value") != nullptr)
        node.attributes.erase("value");
    }
  }

  proto::Model model_;
  proto::Endpoints input_ends_;
  proto::Endpoints output_ends_;
  std::vector<Port> inputs_;
  std::vector<Port> outputs_;
};

}  // namespace

std::unique_ptr<Source> open(Format format, std::shared_ptr<ModelFiles> files, const Cut& cut,
                             Checksums checksums) {
  try {
    Storage storage(std::move(files));
    return std::make_unique<TensorFlowSource>(format, storage, cut, checksums);
  } catch (const protozero::exception&) {
    fail("this is not a valid TensorFlow model; the file may be damaged or cut short");
  }
}

std::vector<std::string> supported_operators() {
  const std::vector<std::string_view> names = operator_names();
  return {names.begin(), names.end()};
}

}  // namespace kiln::tf
