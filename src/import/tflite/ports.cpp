#include "import/tflite/ports.h"

#include <algorithm>

#include "import/tf/data_type.h"

namespace kiln::tflite {
namespace {

struct Terminal {
  std::string name;
  int tensor;
};

using Terminals = std::vector<Terminal>;

const schema::Signature& find_signature(const schema::Model& model, const std::string& name) {
  const auto found = model.signatures.find(name);
  if (found != model.signatures.end()) return found->second;
  const auto quoted = [](const auto& entry) { return format("\"{}\"", entry.first); };
  fail("there is no signature \"{}\"; the model has {}", name,
       model.signatures.empty() ? "none" : join(model.signatures, quoted));
}

Terminals terminals(const std::map<std::string, int>& by_name) {
  Terminals all;
  for (const auto& [name, tensor] : by_name) all.push_back({name, tensor});
  return all;
}

// Two tensors may have one name. The later then gets its index too.
Terminals terminals(const schema::Subgraph& graph, const std::vector<int>& tensors) {
  Terminals all;
  std::map<std::string, int> owners;
  for (const int tensor : tensors) {
    const std::string& name = graph.tensors[tensor].name;
    const bool is_owner = owners.emplace(name, tensor).first->second == tensor;
    all.push_back({is_owner ? name : format("{}#{}", name, tensor), tensor});
  }
  return all;
}

Terminals cut_at(const std::vector<std::string>& names, const Terminals& own,
                 const schema::Subgraph& graph) {
  if (names.empty()) return own;
  Terminals all;
  for (const std::string& name : names) {
    if (const auto found = std::ranges::find(own, name, &Terminal::name); found != own.end()) {
      all.push_back(*found);
      continue;
    }
    const auto found = std::ranges::find(graph.tensors, name, &schema::Tensor::name);
    if (found == graph.tensors.end()) fail("the model has no tensor \"{}\"", name);
    all.push_back({name, static_cast<int>(found - graph.tensors.begin())});
  }
  return all;
}

std::vector<int> tensors_of(const Terminals& all) {
  std::vector<int> tensors;
  for (const Terminal& terminal : all) tensors.push_back(terminal.tensor);
  return tensors;
}

Port port(const Terminal& terminal, const schema::Subgraph& graph) {
  const schema::Tensor& tensor = graph.tensors[terminal.tensor];
  Port result{terminal.name, with_context([&] { return format("tensor \"{}\"", terminal.name); },
                                          [&] { return tf::to_dtype(tensor.type); })};
  if (const auto& q = tensor.quantization; q && q->scale.count() == 1)
    result.quantization = {q->scale.doubles()[0], q->zero_point.integers()[0]};
  if (!tensor.signature) return result;
  result.shape.emplace();
  for (const int64_t size : *tensor.signature)
    result.shape->push_back({size >= 0 ? std::optional(size) : std::nullopt});
  return result;
}

}  // namespace

Entry find_entry(const schema::Model& model, const Cut& cut) {
  const schema::Signature* signature =
      cut.signature.empty() ? nullptr : &find_signature(model, cut.signature);
  const int subgraph = signature != nullptr ? signature->subgraph : 0;
  const schema::Subgraph& graph = model.subgraphs[subgraph];
  const Terminals inputs = cut_at(
      cut.inputs,
      signature != nullptr ? terminals(signature->inputs) : terminals(graph, graph.inputs), graph);
  const Terminals outputs =
      cut_at(cut.outputs,
             signature != nullptr ? terminals(signature->outputs) : terminals(graph, graph.outputs),
             graph);

  Entry entry{schedule(model, subgraph, tensors_of(inputs), tensors_of(outputs))};
  std::set<int> seen;
  for (const Terminal& input : inputs) {
    if (!seen.insert(input.tensor).second) fail("input \"{}\" is listed twice", input.name);
    entry.inputs.push_back(port(input, graph));
  }
  for (const Terminal& output : outputs) entry.outputs.push_back(port(output, graph));
  return entry;
}

}  // namespace kiln::tflite
