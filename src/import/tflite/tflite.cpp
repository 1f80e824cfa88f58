#include "import/tflite/tflite.h"

#include "compose/shapes.h"
#include "import/common/items.h"
#include "import/tf/data_type.h"
#include "import/tflite/decode.h"
#include "import/tflite/ports.h"
#include "import/tflite/quantization.h"
#include "import/tflite/registry.h"
#include "import/tflite/survey.h"
#include "ir/deferred.h"

namespace kiln::tflite {
namespace {

// What the variables hold before the first run.
struct Start {
  std::map<std::string, Tensor> values;
  std::set<std::string> changing;  // those that a run may change
  bool assigns = false;            // whether a run may assign any, even one that has no first value
};

// A variable tensor starts as zeros, and a resource as the model's initializers leave it.
Start start_of(const schema::Model& model, const Survey& found) {
  Graph graph;
  Guards guards;
  Builder b(graph, guards);
  Variables variables;
  Start start{.assigns = found.assigns};
  for (const auto& [subgraph, index] : found.variable_tensors) {
    const schema::Tensor& tensor = model.subgraphs[subgraph].tensors[index];
    const Value zero = b.scalar(tensor.quantization ? DType::F32 : tf::to_dtype(tensor.type), 0);
    const std::string name = variable_name(model, subgraph, index);
    variables[name] = fill(b, to_stored(b, zero, tensor), to_shape(tensor.shape));
    start.changing.insert(name);
  }
  for (const int subgraph : found.initializers)
    Scope(model, schedule(model, subgraph), b, variables, {}, Freedom::None).build({});
  for (const auto& [name, value] : variables) {
    start.values[name] = with_context([&] { return format("variable \"{}\"", name); },
                                      [&] { return b.known(value); });
    if (found.assigns) start.changing.insert(name);
  }
  return start;
}

struct Decoded {
  schema::Model model;
  Entry entry;
  Start start;

  Decoded(Storage& storage, const Cut& cut)
      : model(decode_model(storage)),
        entry(find_entry(model, cut)),
        start(start_of(model, survey(model, entry.schedule))) {}
};

class LiteSource final : public Source {
 public:
  // `state` names the variables that are further inputs and outputs.
  LiteSource(std::shared_ptr<const Decoded> decoded, std::set<std::string> state)
      : decoded_(std::move(decoded)),
        state_(std::move(state)),
        inputs_(decoded_->entry.inputs),
        outputs_(decoded_->entry.outputs) {
    for (const std::string& name : state_) {
      const Tensor& first = decoded_->start.values.at(name);
      // A converter may give a variable the name of an input or an output.
      Port port{"variable " + name, first.dtype(), std::vector<Guards::DeclaredSize>()};
      for (const int64_t size : first.sizes()) port.shape->push_back({size});
      inputs_.push_back(port);
      outputs_.push_back(port);
    }
  }

  const std::vector<Port>& inputs() const override { return inputs_; }
  const std::vector<Port>& outputs() const override { return outputs_; }
  std::set<std::string> constant_inputs() const override { return {}; }

  Flattened<Value> lower(Builder& b, const Flattened<Value>& inputs,
                         const RandomStreams& streams) const override {
    // A variable cannot be assigned in each case of a rank.
    const Start& start = decoded_->start;
    if (start.assigns || !start.changing.empty()) return lower(b, inputs, streams, Freedom::None);
    return with_most_freedom(b, Freedom::Lengths, [&](Builder& fresh, Freedom freedom) {
      return lower(fresh, inputs, streams, freedom);
    });
  }

  std::optional<StatefulSource> stateful() const override {
    const auto& [values, changing, assigns] = decoded_->start;
    if (changing.empty() || !state_.empty()) return std::nullopt;
    StatefulSource result{std::make_shared<LiteSource>(decoded_, changing)};
    for (const std::string& name : changing) result.first.push_back(read_all(values.at(name)));
    return result;
  }

 private:
  Flattened<Value> lower(Builder& b, const Flattened<Value>& inputs, const RandomStreams& streams,
                         Freedom freedom) const {
    const auto& [model, entry, start] = *decoded_;
    auto next = inputs.tensors.begin() + std::ssize(entry.inputs);
    const Items arguments(inputs.tensors.begin(), next);
    Variables variables;
    for (const auto& [name, first] : start.values)
      variables[name] = state_.contains(name) ? *next++ : b.constant(first);

    Flattened<Value> results;
    for (const Item& item :
         Scope(model, entry.schedule, b, variables, streams, freedom).build(arguments))
      add_output(b, results, numbers_of(item));
    for (const std::string& name : state_) results.add({variables.at(name)}, false);
    return results;
  }

  std::shared_ptr<const Decoded> decoded_;
  std::set<std::string> state_;
  std::vector<Port> inputs_;
  std::vector<Port> outputs_;
};

}  // namespace

bool is_model(std::string_view bytes) { return bytes.size() >= 8 && bytes.substr(4, 4) == "TFL3"; }

std::unique_ptr<Source> open(std::shared_ptr<ModelFiles> files, const Cut& cut) {
  Storage storage(std::move(files));
  return std::make_unique<LiteSource>(std::make_shared<Decoded>(storage, cut),
                                      std::set<std::string>());
}

std::vector<std::string> supported_operators() {
  const std::vector<std::string_view> names = operator_names();
  return {names.begin(), names.end()};
}

}  // namespace kiln::tflite
