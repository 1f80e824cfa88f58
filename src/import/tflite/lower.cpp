#include "import/tflite/lower.h"

#include <algorithm>
#include <unordered_set>

#include "import/tf/data_type.h"
#include "import/tflite/quantization.h"
#include "import/tflite/registry.h"

namespace kiln::tflite {
namespace {

// Wider integers are sums or indices, even where an old converter has given them a scale.
bool stands_for_reals(const Item& item) {
  return item.is_tensor() && size_of(item.tensor().dtype()) <= 2;
}

}  // namespace

std::string variable_name(const schema::Model& model, int subgraph, int tensor) {
  // Converters give one name to the states of several layers.
  return format("{}#{}.{}", model.subgraphs[subgraph].tensors[tensor].name, subgraph, tensor);
}

Schedule schedule(const schema::Model& model, int subgraph, std::vector<int> inputs,
                  std::vector<int> outputs) {
  const schema::Subgraph& graph = model.subgraphs[subgraph];
  const std::unordered_set<int> given(inputs.begin(), inputs.end());
  std::unordered_set<int> needed(outputs.begin(), outputs.end());
  const auto is_wanted = [&](int tensor) {
    return needed.contains(tensor) && !given.contains(tensor);
  };

  Schedule result{subgraph, std::move(inputs), std::move(outputs)};
  for (auto op = graph.operators.rbegin(); op != graph.operators.rend(); ++op) {
    if (!op->has_effect && std::ranges::none_of(op->outputs, is_wanted)) continue;
    needed.insert(op->inputs.begin(), op->inputs.end());
    result.operators.push_back(&*op);
  }
  std::ranges::reverse(result.operators);
  return result;
}

Schedule schedule(const schema::Model& model, int subgraph) {
  const schema::Subgraph& graph = model.subgraphs[subgraph];
  return schedule(model, subgraph, graph.inputs, graph.outputs);
}

Scope::Scope(const schema::Model& model, const Schedule& schedule, Builder& b, Variables& variables,
             RandomStreams streams, Freedom freedom)
    : model_(model),
      schedule_(schedule),
      b_(b),
      variables_(variables),
      streams_(std::move(streams)),
      freedom_(freedom) {}

Items Scope::build(const Items& arguments) {
  if (arguments.size() != schedule_.inputs.size()) {
    fail("subgraph {} has {} inputs, but is given {}", schedule_.subgraph, schedule_.inputs.size(),
         arguments.size());
  }
  for (size_t i = 0; i < arguments.size(); ++i) define(schedule_.inputs[i], arguments[i]);
  for (const schema::Operator* op : schedule_.operators) {
    const tf::proto::Node& node = op->node;
    origin_ = {std::make_shared<const SourceNode>(SourceNode{node.name, node.op})};
    b_.set_origin(origin_);
    with_context([&] { return format("node \"{}\" ({})", node.name, node.op); },
                 [&] { import(*op); });
    b_.set_origin({});
  }
  Items results;
  for (const int output : schedule_.outputs) results.push_back(item(output));
  return results;
}

// Opening the model has checked that the subgraph exists, and that calls nest only so deep.
Items Scope::call(int64_t subgraph, Builder& b, Variables& variables,
                  const Items& arguments) const {
  const Schedule callee = schedule(model_, static_cast<int>(subgraph));
  const RandomStreams streams = streams_.inside(origin_[0]->name, std::to_string(subgraph));
  Items results = Scope(model_, callee, b, variables, streams, freedom_).build(arguments);
  b.set_origin(origin_);
  return results;
}

Item Scope::item(int tensor) {
  if (const auto found = items_.find(tensor); found != items_.end()) return found->second;
  const schema::Tensor& declared = graph().tensors[tensor];
  if (declared.is_variable) return variables_.at(variable_name(model_, schedule_.subgraph, tensor));
  if (declared.value) return items_[tensor] = b_.constant(declared.value->get());
  // A buffer without bytes cannot be told from none.
  if (std::ranges::count(declared.shape, 0) > 0)
    return b_.constant(Tensor(tf::to_dtype(declared.type), declared.shape));
  fail("tensor \"{}\" has no value; add it to the inputs", declared.name);
}

void Scope::assign(int tensor, Value value) {
  variables_[variable_name(model_, schedule_.subgraph, tensor)] = value;
}

// The first definition stands, so that a cut hides the output that it replaces.
void Scope::define(int tensor, const Item& item) {
  if (!items_.emplace(tensor, item).second || !item.is_tensor()) return;
  const schema::Tensor& declared = graph().tensors[tensor];
  const Value value = item.tensor();
  if (value.dtype() != tf::to_dtype(declared.type)) {
    fail("tensor \"{}\" is declared as {}, but is {}", declared.name,
         name(tf::to_dtype(declared.type)), to_string(value.type()));
  }
  if (value.name().empty()) value.set_name(declared.name.substr(0, declared.name.find(';')));
}

void Scope::import(const schema::Operator& op) {
  Items inputs;
  for (const int tensor : op.inputs)
    inputs.push_back(tensor == schema::kLeftOut ? Item() : item(tensor));
  const Items results =
      import_cases(b_, inputs, [&](Builder& b, const Items& given) { return apply(op, b, given); });
  for (size_t i = 0; i < op.outputs.size(); ++i) define(op.outputs[i], results[i]);
}

// From the stored values of the inputs to those of the outputs.
Items Scope::apply(const schema::Operator& op, Builder& b, const Items& stored) {
  const Operator& known = *find_operator(op.node.op);
  Items operands = stored;
  for (size_t i = 0; i < operands.size(); ++i) {
    if (known.operands == Operands::Real && stands_for_reals(stored[i]))
      operands[i] = to_real(b, stored[i].tensor(), graph().tensors[op.inputs[i]]);
  }
  const Node node(op, std::move(operands), stored, *this);
  const auto* same = std::get_if<TensorFlow>(&known.import);
  Items results = same != nullptr ? node.as_tensorflow(b, same->name, node.items())
                                  : std::get<Importer>(known.import)(node, b);
  if (results.size() < op.outputs.size())
    fail("it has {} outputs, but gives only {}", op.outputs.size(), results.size());
  if (node.has(option::kFused) && !results.empty())
    results[0] = Value(node.activate(option::kFused, {b, results[0].tensor()}));
  for (size_t i = 0; i < op.outputs.size(); ++i) {
    if (results[i].is_tensor())
      results[i] = to_stored(b, results[i].tensor(), graph().tensors[op.outputs[i]]);
  }
  return results;
}

}  // namespace kiln::tflite
