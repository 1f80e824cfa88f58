#include "import/tflite/decode.h"

#include <algorithm>

#include "base/error.h"
#include "import/tf/data_type.h"
#include "import/tflite/builtins.h"
#include "ops/constant_ops.h"
#include "ops/pointwise.h"

namespace kiln::tflite {
namespace {

template <class T>
int checked_index(int64_t index, const std::vector<T>& all, std::string_view what) {
  if (index < 0 || index >= std::ssize(all))
    fail("it refers to {} {}, but there are {}; the file may be damaged", what, index, all.size());
  return static_cast<int>(index);
}

struct OperatorCode {
  std::string name;
  bool is_custom;
};

OperatorCode decode_code(const Table& code) {
  // Codes outgrew their byte, and moved to a new field.
  std::string name = builtin_name(std::max<int>(code.scalar<int8_t>(0), code.scalar<int32_t>(3)));
  if (name != "CUSTOM") return {std::move(name), false};
  constexpr size_t kLongest = 256;  // each node has a copy
  return {code.text(1).substr(0, kLongest), true};
}

std::vector<int> tensor_indices(const Table& table, int field, const schema::Subgraph& graph,
                                bool may_leave_out = false) {
  const std::vector<int> indices = table.list<int>(field);
  for (const int index : indices) {
    if (!may_leave_out || index != schema::kLeftOut) checked_index(index, graph.tensors, "tensor");
  }
  return indices;
}

schema::Operator decode_operator(const Table& table, const std::vector<OperatorCode>& codes,
                                 const schema::Subgraph& graph, Storage& storage) {
  const OperatorCode& code = codes[checked_index(table.scalar<uint32_t>(0), codes, "operator")];
  schema::Operator op{.inputs = tensor_indices(table, 1, graph, /*may_leave_out=*/true),
                      .outputs = tensor_indices(table, 2, graph)};
  op.node.op = code.name;
  // The converter joins the names of all the nodes that it has fused.
  const std::string_view name =
      op.outputs.empty() ? std::string_view() : graph.tensors[op.outputs[0]].name;
  constexpr size_t kLongest = 1024;
  op.node.name = name.empty() ? format("#{}", graph.operators.size())
                              : std::string(name.substr(0, std::min(name.find(';'), kLongest)));
  with_context([&] { return format("node \"{}\" ({})", op.node.name, code.name); },
               [&] { decode_options(table, code.is_custom, graph, storage, op); });
  return op;
}

// Before the schema had INT8, the weights of a layer with float activations were signed bytes under
// the name UINT8.
void retype_hybrid_weights(schema::Subgraph& graph, const schema::Operator& op) {
  constexpr tf::proto::DataType kFloat{1}, kUnsigned{4}, kSigned{6};
  const std::string& name = op.node.op;
  const bool is_layer = name == "FULLY_CONNECTED" || name == "CONV_2D" || name == "SVDF" ||
                        name == "EMBEDDING_LOOKUP" || name.ends_with("RNN") ||
                        name.ends_with("LSTM");
  if (!is_layer || op.outputs.empty() || graph.tensors[op.outputs[0]].type != kFloat) return;
  for (const int input : op.inputs) {
    if (input == schema::kLeftOut) continue;
    schema::Tensor& weights = graph.tensors[input];
    if (weights.type != kUnsigned || !weights.value || !weights.quantization) continue;
    weights.type = kSigned;
    weights.value->value = folded(Bitcast{DType::I8}, {weights.value->get()});
    weights.quantization->zero_point = Tensor::from_integers(DType::I8, {}, {0});
  }
}

bool may_assign(const schema::Subgraph& graph, const schema::Operator& op) {
  const auto is_resource = [&](int input) {
    return input != schema::kLeftOut && graph.tensors[input].type == tf::kResource;
  };
  if (!op.callees.empty()) return op.node.op == "CALL_ONCE";
  return op.node.op != "READ_VARIABLE" && std::ranges::any_of(op.inputs, is_resource);
}

// Gives whether any of the graph's operators has an effect, by what is known of the subgraphs.
bool mark_effects(schema::Subgraph& graph, const std::vector<bool>& assigns) {
  for (schema::Operator& op : graph.operators) {
    op.has_effect = may_assign(graph, op);
    for (const int callee : op.callees) {
      if (assigns[checked_index(callee, assigns, "subgraph")]) op.has_effect = true;
    }
  }
  return std::ranges::any_of(graph.operators, &schema::Operator::has_effect);
}

// Each round takes effects one level up, to the callers.
void mark_effects(schema::Model& model) {
  std::vector<bool> assigns(model.subgraphs.size());
  for (int round = 0; round <= schema::kMaxNesting; ++round) {
    const std::vector<bool> before = assigns;
    for (size_t i = 0; i < assigns.size(); ++i)
      assigns[i] = mark_effects(model.subgraphs[i], assigns);
    if (assigns == before) return;
  }
}

schema::Signature decode_signature(const Table& table, const schema::Model& model) {
  const int subgraph = checked_index(table.scalar<uint32_t>(4), model.subgraphs, "subgraph");
  const auto by_name = [&](int field) {
    std::map<std::string, int> tensors;
    for (const Table& entry : table.tables(field)) {
      tensors[entry.text(0)] =
          checked_index(entry.scalar<uint32_t>(1), model.subgraphs[subgraph].tensors, "tensor");
    }
    return tensors;
  };
  return {subgraph, by_name(0), by_name(1)};
}

}  // namespace

std::string_view payload(const Table& table, int inside, int outside, const Storage& storage) {
  const auto offset = table.scalar<uint64_t>(outside);
  if (offset <= 1) return table.bytes(inside);  // 1 stands for none too
  const auto size = table.scalar<uint64_t>(outside + 1);
  const std::string_view file = storage.model();
  if (offset > file.size() || size > file.size() - offset) {
    fail("it needs {} bytes from offset {}, but the file has only {}; it may be cut short", size,
         offset, file.size());
  }
  return file.substr(offset, size);
}

schema::Model decode_model(Storage& storage) {
  FlatBuffer file(storage.model());
  const Table root = file.root();
  constexpr uint32_t kVersion = 3;
  if (const auto version = root.scalar<uint32_t>(0); version != kVersion)
    fail("its schema has version {}, but only {} is supported", version, kVersion);

  std::vector<OperatorCode> codes;
  for (const Table& code : root.tables(1)) codes.push_back(decode_code(code));
  std::vector<Bytes> buffers;
  for (const Table& buffer : root.tables(4))
    buffers.push_back(storage.inside(payload(buffer, 0, 1, storage)));

  schema::Model model;
  for (const Table& table : root.tables(2)) {
    schema::Subgraph& graph = model.subgraphs.emplace_back();
    graph.tensors = decode_tensors(table, buffers);
    graph.inputs = tensor_indices(table, 1, graph);
    graph.outputs = tensor_indices(table, 2, graph);
    for (const Table& op : table.tables(3))
      graph.operators.push_back(decode_operator(op, codes, graph, storage));
    for (const schema::Operator& op : graph.operators) retype_hybrid_weights(graph, op);
  }
  if (model.subgraphs.empty()) fail("it has no graph");
  mark_effects(model);
  for (const Table& table : root.tables(7))
    model.signatures[table.text(2)] = decode_signature(table, model);
  return model;
}

}  // namespace kiln::tflite
