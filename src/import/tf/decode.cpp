#include "import/tf/decode.h"

#include "import/common/message.h"
#include "import/tf/link.h"

namespace kiln::tf::proto {
namespace {

// The fields of an entry of a map.
constexpr uint32_t kKey = 1;
constexpr uint32_t kValue = 2;

FunctionName decode_function_name(std::string_view bytes) {
  return {std::string(field_of(bytes, 1))};
}

List decode_list(std::string_view bytes) {
  List list;
  std::vector<float> reals;
  Sizes types;
  for (Message message(bytes); message.next();) {
    switch (message.field()) {
      case 2: list.texts.emplace_back(message.bytes()); break;
      case 3: message.append_to(list.integers); break;
      case 4: message.append_to(reals); break;
      case 6: message.append_to(types); break;
      case 7: list.shapes.push_back(decode_shape(message.bytes())); break;
      case 9: list.functions.push_back(decode_function_name(message.bytes())); break;
      default: message.skip();
    }
  }
  list.reals.assign(reals.begin(), reals.end());
  for (const int64_t code : types) list.types.push_back({code});
  return list;
}

Attribute decode_attribute(std::string_view bytes, Storage& storage) {
  for (Message message(bytes); message.next();) {
    switch (message.field()) {
      case 1: return decode_list(message.bytes());
      case 2: return std::string(message.bytes());
      case 3: return message.number();
      case 4: return message.number<float>();
      case 5: return message.number() != 0;
      case 6: return DataType{message.number()};
      case 7: return decode_shape(message.bytes());
      case 8: return decode_tensor(message.bytes(), storage);
      case 10: return decode_function_name(message.bytes());
      default: message.skip();
    }
  }
  return {};
}

void add_node(UnlinkedGraph& graph, std::string_view bytes, Storage& storage) {
  Node node{std::string(field_of(bytes, 1)), std::string(field_of(bytes, 2))};
  if (node.name.empty() || node.op.empty()) fail("a node has no name or no operator");
  node.attributes = with_context([&] { return format("node \"{}\"", node.name); },
                                 [&] { return decode_attributes(bytes, storage); });
  graph.graph.nodes.push_back(std::move(node));
  graph.inputs.push_back(all_of_field(bytes, 3));
}

void add_function(UnlinkedFunctions& functions, std::string_view bytes, Storage& storage) {
  const std::string_view signature = field_of(bytes, 1);
  UnlinkedFunction function;
  for (const std::string_view argument : all_of_field(signature, 2)) {
    function.body.graph.nodes.push_back({std::string(field_of(argument, 1)), "Placeholder"});
    function.body.inputs.emplace_back();
    ++function.argument_count;
  }
  for (const std::string_view node : all_of_field(bytes, 3)) add_node(function.body, node, storage);

  std::map<std::string_view, std::string_view> results;
  for (const std::string_view entry : all_of_field(bytes, 4)) {
    results[field_of(entry, kKey)] = field_of(entry, kValue);
  }
  for (const std::string_view output : all_of_field(signature, 3)) {
    function.output_names.push_back(field_of(output, 1));
    function.results.push_back(results[function.output_names.back()]);
  }
  for (const std::string_view entry : all_of_field(bytes, 6)) {
    function.control_results.push_back(field_of(entry, kValue));
  }
  functions[field_of(signature, 1)] = std::move(function);
}

// Until this version, a placeholder of unknown rank was written like a scalar.
void forget_ambiguous_shapes(Model& model) {
  constexpr int64_t kLastAmbiguous = 21;
  if (model.producer > kLastAmbiguous) return;
  for (Node& node : model.graph.nodes) {
    const auto found = node.attributes.find("shape");
    if (node.op != "Placeholder" || found == node.attributes.end()) continue;
    const auto* shape = std::get_if<PartialShape>(&found->second);
    if (shape != nullptr && *shape == Sizes{}) node.attributes.erase(found);
  }
}

}  // namespace

std::vector<std::string_view> all_of_field(std::string_view message, uint32_t field) {
  std::vector<std::string_view> values;
  for (Message fields(message); fields.next();) {
    if (fields.field() == field) {
      values.push_back(fields.bytes());
    } else {
      fields.skip();
    }
  }
  return values;
}

std::string_view field_of(std::string_view message, uint32_t field) {
  const std::vector<std::string_view> values = all_of_field(message, field);
  return values.empty() ? std::string_view() : values.back();
}

int64_t integer_field_of(std::string_view message, uint32_t field) {
  int64_t value = 0;
  for (Message fields(message); fields.next();) {
    if (fields.field() == field) {
      value = fields.number();
    } else {
      fields.skip();
    }
  }
  return value;
}

Attributes decode_attributes(std::string_view node, Storage& storage) {
  Attributes attributes;
  for (const std::string_view entry : all_of_field(node, 5))
    attributes[std::string(field_of(entry, kKey))] =
        decode_attribute(field_of(entry, kValue), storage);
  return attributes;
}

Model decode_graph(std::string_view bytes, Storage& storage) {
  UnlinkedGraph graph;
  for (const std::string_view node : all_of_field(bytes, 1)) add_node(graph, node, storage);
  UnlinkedFunctions functions;
  for (const std::string_view library : all_of_field(bytes, 2)) {
    for (const std::string_view function : all_of_field(library, 1))
      add_function(functions, function, storage);
  }
  Model model = link(std::move(graph), std::move(functions));
  model.producer = integer_field_of(field_of(bytes, 4), 1);
  forget_ambiguous_shapes(model);
  return model;
}

}  // namespace kiln::tf::proto
