#include <flatbuffers/flexbuffers.h>

#include <protozero/exception.hpp>

#include "base/error.h"
#include "import/tf/data_type.h"
#include "import/tf/decode.h"
#include "import/tflite/decode.h"
#include "import/tflite/registry.h"

namespace kiln::tflite {
namespace {

using tf::proto::Attribute;
using tf::proto::Attributes;
using tf::proto::List;
using Kind = Option::Kind;

constexpr size_t kMaxCustomBytes = 1 << 16;

Attribute enumerator(const Option& option, size_t code) {
  if (code >= option.enumerators.size()) fail("{} {} is not supported", option.name, code);
  return std::string(option.enumerators[code]);
}

Attribute from_table(const Table& options, int field, const Option& option) {
  switch (option.kind) {
    case Kind::Flag: return options.scalar<uint8_t>(field, option.otherwise) != 0;
    case Kind::Enum: return enumerator(option, options.scalar<uint8_t>(field));
    case Kind::Integer:
    case Kind::Subgraph: return int64_t{options.scalar<int32_t>(field, option.otherwise)};
    case Kind::Long: return options.scalar<int64_t>(field);
    case Kind::Real: return options.scalar<float>(field);
    case Kind::Text: return options.text(field);
    case Kind::Integers: return List{.integers = options.list<int64_t, int32_t>(field)};
    case Kind::Reals: return List{.reals = options.list<double, float>(field)};
    case Kind::Unused: break;
  }
  return {};
}

Attributes builtin_options(const Table& op, const Options& wanted) {
  // Newer operators have theirs in a second union.
  const Table options = op.table(4) ? op.table(4) : op.table(12);
  Attributes attributes;
  for (int field = 0; field < std::ssize(wanted); ++field) {
    const Option& option = wanted[field];
    if (option.kind != Kind::Unused)
      attributes.emplace(option.name, from_table(options, field, option));
  }
  return attributes;
}

// A FlexBuffer, which is copied since its reader needs it aligned.
class FlexBuffer {
 public:
  explicit FlexBuffer(std::string_view bytes) : bytes_(bytes.begin(), bytes.end()) {
    std::vector<uint8_t> visited;
    if (!flexbuffers::VerifyBuffer(bytes_.data(), bytes_.size(), &visited))
      fail("its options are damaged");
  }

  flexbuffers::Reference root() const { return flexbuffers::GetRoot(bytes_); }

 private:
  std::vector<uint8_t> bytes_;
};

Attributes options_by_name(std::string_view bytes, const Options& wanted) {
  const FlexBuffer buffer(bytes);
  const flexbuffers::Map map = buffer.root().AsMap();
  Attributes attributes;
  for (const Option& option : wanted) {
    const flexbuffers::Reference value = map[std::string(option.name)];
    if (!value.IsNumeric() && !value.IsBool()) continue;
    attributes.emplace(option.name, option.kind == Kind::Flag   ? Attribute(value.AsBool())
                                    : option.kind == Kind::Real ? Attribute(value.AsFloat())
                                                                : Attribute(value.AsInt64()));
  }
  return attributes;
}

// The bytes of a C struct of 32-bit integers.
Attributes options_in_order(std::string_view bytes, const Options& wanted) {
  if (bytes.size() < wanted.size() * sizeof(int32_t)) fail("its options are cut short");
  Attributes attributes;
  for (size_t i = 0; i < wanted.size(); ++i) {
    int32_t value = 0;
    std::memcpy(&value, &bytes[i * sizeof(value)], sizeof(value));
    const Option& option = wanted[i];
    attributes.emplace(option.name,
                       option.kind == Kind::Enum ? enumerator(option, value) : int64_t{value});
  }
  return attributes;
}

// A FlexBuffer's vector of the operator's name and a NodeDef.
Attributes flex_options(std::string_view bytes, Storage& storage) try {
  const std::string node = FlexBuffer(bytes).root().AsVector()[1].AsString().str();
  // A tensor in an attribute stays where it lies in the file.
  const size_t start = bytes.find(node);
  return tf::proto::decode_attributes(bytes.substr(start, node.size()), storage);
} catch (const protozero::exception&) {
  fail("its options are damaged");
}

std::string_view custom_bytes(const Table& op, const Storage& storage) {
  const std::string_view bytes = payload(op, 5, 9, storage);
  if (bytes.size() > kMaxCustomBytes) fail("its options take over {} bytes", kMaxCustomBytes);
  op.charge(bytes.size());
  return bytes;
}

}  // namespace

void decode_options(const Table& table, bool is_custom, const schema::Subgraph& graph,
                    Storage& storage, schema::Operator& op) {
  Attributes& attributes = op.node.attributes;
  if (is_flex(op.node.op)) {
    attributes = flex_options(custom_bytes(table, storage), storage);
    return;
  }
  const Operator* known = find_operator(op.node.op);
  if (known == nullptr) return;
  attributes = !is_custom ? builtin_options(table, known->options)
               : known->has_struct_options
                   ? options_in_order(custom_bytes(table, storage), known->options)
                   : options_by_name(custom_bytes(table, storage), known->options);
  for (const Option& option : known->options) {
    if (option.kind != Kind::Subgraph) continue;
    if (is_custom) fail("a custom operator cannot have the name of a builtin");
    op.callees.push_back(static_cast<int>(std::get<int64_t>(attributes.find(option.name)->second)));
  }
  const auto* same = std::get_if<TensorFlow>(&known->import);
  if (same != nullptr && !same->result_type.empty() && !op.outputs.empty())
    attributes.emplace(same->result_type, graph.tensors[op.outputs.back()].type);
  // By this, TensorFlow's importer tells an operator on complex numbers.
  for (const int input : op.inputs) {
    if (input != schema::kLeftOut && tf::part_type(graph.tensors[input].type))
      attributes.emplace("T", graph.tensors[input].type);
  }
}

}  // namespace kiln::tflite
