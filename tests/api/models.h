#pragma once

#include <protozero/pbf_writer.hpp>
#include <string>
#include <vector>

namespace graphkiln::test {

// The numbers are those of the fields of ONNX's TypeProto.
enum class Kind { Tensor = 1, Sequence = 4, Optional = 9 };

// Fills a TypeProto with f32[n], or with a sequence or an optional of that.
inline void write_type(protozero::pbf_writer& type, Kind kind) {
  protozero::pbf_writer content(type, static_cast<int>(kind));
  if (kind != Kind::Tensor) {
    protozero::pbf_writer element(content, 1);
    return write_type(element, Kind::Tensor);
  }
  content.add_int32(1, 1);
  protozero::pbf_writer shape(content, 2);
  protozero::pbf_writer(shape, 1).add_string(2, "n");
}

inline void write_value_info(protozero::pbf_writer info, const std::string& name, Kind kind) {
  info.add_string(1, name);
  protozero::pbf_writer type(info, 2);
  write_type(type, kind);
}

// The bytes of the ONNX model y = op(inputs).
inline std::string one_node_model(const char* op, const std::vector<std::string>& inputs,
                                  Kind kind = Kind::Tensor) {
  std::string bytes;
  protozero::pbf_writer model(bytes);
  model.add_int64(1, 8);
  protozero::pbf_writer(model, 8).add_int64(2, 18);
  {
    protozero::pbf_writer graph(model, 7);
    {
      protozero::pbf_writer node(graph, 1);
      for (const std::string& input : inputs) node.add_string(1, input);
      node.add_string(2, "y");
      node.add_string(4, op);
    }
    for (const std::string& input : inputs) write_value_info({graph, 11}, input, kind);
    write_value_info({graph, 12}, "y", kind);
  }
  return bytes;
}

}  // namespace graphkiln::test
