#include "description.h"

#include <nanobind/stl/optional.h>

#include "api/python.h"
#include "arrays.h"
#include "interpreter.h"
#include "text.h"

namespace graphkiln {
namespace {

using kiln::onnx::Description;
using kiln::onnx::WrittenPort;

nb::object shape_of(const WrittenPort& port) {
  if (!port.shape) return nb::none();
  nb::list shape;
  for (const auto& [number, name, denotation] : *port.shape) {
    shape.append(nb::make_tuple(number, to_str(name), to_str(denotation)));
  }
  return shape;
}

nb::list to_list(const std::vector<WrittenPort>& ports) {
  nb::list list;
  for (const WrittenPort& port : ports) {
    list.append(
        nb::make_tuple(to_str(port.name), port.element_type, shape_of(port), port.has_initializer));
  }
  return list;
}

nb::dict to_dict(const Description& description) {
  const kiln::onnx::Metadata& metadata = description.metadata;
  nb::dict properties;
  for (const auto& [key, value] : metadata.properties) properties[to_str(key)] = to_str(value);
  nb::list initializers;
  for (const std::string& name : description.initializers) initializers.append(to_str(name));
  nb::dict fields;
  fields["ir_version"] = metadata.ir_version;
  fields["model_version"] = metadata.model_version;
  fields["producer_name"] = to_str(metadata.producer_name);
  fields["domain"] = to_str(metadata.domain);
  fields["doc_string"] = to_str(metadata.doc_string);
  fields["properties"] = properties;
  fields["graph_name"] = to_str(description.graph_name);
  fields["graph_doc_string"] = to_str(description.graph_doc_string);
  fields["inputs"] = to_list(description.inputs);
  fields["outputs"] = to_list(description.outputs);
  fields["initializers"] = initializers;
  fields["has_external_data"] = description.has_external_data;
  return fields;
}

}  // namespace

void bind_description(nb::module_& m) {
  m.def("describe_file", [](const nb::bytes& path) {
    const std::string name = to_string(path);
    return to_dict(without_gil([&] { return debug::describe_onnx(name); }));
  });
  m.def("describe_bytes", [](nb::handle source) {
    const Buffer buffer(source);
    return to_dict(without_gil([&] { return debug::describe_onnx(buffer.bytes()); }));
  });
}

}  // namespace graphkiln
