#pragma once

#include <protozero/pbf_writer.hpp>
#include <string>
#include <vector>

namespace graphkiln::test {

// The numbers are those of the fields of ONNX's TypeProto.
enum class Kind { Tensor = 1, Sequence = 4, Optional = 9 };

// Fills a TypeProto with f32[n], or with a sequence or an optional of that.
inline void write_type(protozero::pbf_writer& type, Kind kind, const char* size = "n") {
  protozero::pbf_writer content(type, static_cast<int>(kind));
  if (kind != Kind::Tensor) {
    protozero::pbf_writer element(content, 1);
    return write_type(element, Kind::Tensor);
  }
  content.add_int32(1, 1);
  protozero::pbf_writer shape(content, 2);
  protozero::pbf_writer(shape, 1).add_string(2, size);
}

inline void write_value_info(protozero::pbf_writer info, const std::string& name, Kind kind,
                             const char* size = "n") {
  info.add_string(1, name);
  protozero::pbf_writer type(info, 2);
  write_type(type, kind, size);
}

// Fills an AttributeProto with a Loop's body that hands on its condition and its one value.
inline void write_idle_body(protozero::pbf_writer attribute) {
  attribute.add_string(1, "body");
  attribute.add_int32(20, 5);
  protozero::pbf_writer body(attribute, 6);
  for (const char* name : {"i", "c", "x"}) protozero::pbf_writer(body, 11).add_string(1, name);
  for (const char* name : {"c", "x"}) protozero::pbf_writer(body, 12).add_string(1, name);
}

inline void write_node(protozero::pbf_writer node, const std::string& op,
                       const std::vector<std::string>& inputs, const char* output) {
  for (const std::string& input : inputs) node.add_string(1, input);
  node.add_string(2, output);
  node.add_string(4, op);
  if (op == "Loop") write_idle_body({node, 5});
  if (op != "Concat") return;
  protozero::pbf_writer axis(node, 5);
  axis.add_string(1, "axis");
  axis.add_int32(20, 2);
  axis.add_int64(3, 0);
}

// The bytes of an ONNX model with the output y. `write_nodes` gets its GraphProto.
template <class WriteNodes>
std::string model_of(const std::vector<std::string>& inputs, Kind kind, WriteNodes write_nodes) {
  std::string bytes;
  protozero::pbf_writer model(bytes);
  model.add_int64(1, 8);
  protozero::pbf_writer(model, 8).add_int64(2, 18);
  {
    protozero::pbf_writer graph(model, 7);
    write_nodes(graph);
    for (const std::string& input : inputs) write_value_info({graph, 11}, input, kind);
    write_value_info({graph, 12}, "y", kind);
  }
  return bytes;
}

// y = op(inputs)
inline std::string one_node_model(const char* op, const std::vector<std::string>& inputs,
                                  Kind kind = Kind::Tensor) {
  return model_of(inputs, kind,
                  [&](protozero::pbf_writer& graph) { write_node({graph, 1}, op, inputs, "y"); });
}

// y = op(a, a) or op(a), where `write_type` fills the TypeProto of a.
template <class WriteType>
std::string typed_model(const char* op, size_t operands, WriteType write_type) {
  return model_of({}, Kind::Tensor, [&](protozero::pbf_writer& graph) {
    write_node({graph, 1}, op, std::vector<std::string>(operands, "a"), "y");
    protozero::pbf_writer input(graph, 11);
    input.add_string(1, "a");
    protozero::pbf_writer type(input, 2);
    write_type(type);
  });
}

// y = a and then a again, for strings.
inline std::string strings_model() {
  return typed_model("Concat", 2, [](protozero::pbf_writer& type) {
    protozero::pbf_writer(type, 1).add_int32(1, 8);
  });
}

// y = a, for a map from strings to f32.
inline std::string map_model() {
  return typed_model("Identity", 1, [](protozero::pbf_writer& type) {
    protozero::pbf_writer map(type, 5);
    map.add_int32(1, 8);
    protozero::pbf_writer values(map, 2);
    write_type(values, Kind::Tensor);
  });
}

// y = a, and then b, which may have another length.
inline std::string appending_model() {
  return model_of({"b"}, Kind::Tensor, [](protozero::pbf_writer& graph) {
    write_node({graph, 1}, "Concat", {"a", "b"}, "y");
    write_value_info({graph, 11}, "a", Kind::Tensor, "past");
  });
}

// y = a, after a loop that never ends if a > b. Each has one element.
inline std::string waiting_model() {
  return model_of({"a", "b"}, Kind::Tensor, [](protozero::pbf_writer& graph) {
    write_node({graph, 1}, "Greater", {"a", "b"}, "waits");
    write_node({graph, 1}, "Loop", {"", "waits", "a"}, "y");
  });
}

}  // namespace graphkiln::test
