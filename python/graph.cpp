#include "graph.h"

#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/variant.h>
#include <nanobind/stl/vector.h>

#include "arrays.h"
#include "interpreter.h"
#include "text.h"

namespace graphkiln {
namespace {

using PlainType = std::pair<DType, std::vector<Dim>>;

nb::object describe(const TensorType& type) {
  return nb::make_tuple(type.dtype, to_tuple(type.shape));
}

// A copy, since Python may change an array at any time.
Tensor to_tensor(nb::handle name, nb::handle array) {
  Loans loans;
  return copy_of(loans.input(name, array)).tensor();
}

nb::dict to_dict(const Attributes& attributes) {
  nb::dict result;
  for (const auto& [name, value] : attributes) {
    const auto* tensor = std::get_if<Tensor>(&value);
    result[to_str(name)] = tensor != nullptr ? to_python(copy_of(*tensor)) : nb::cast(value);
  }
  return result;
}

// A Python function that the library may copy, call and destroy on any thread.
class Callback {
 public:
  explicit Callback(const nb::object& function) : function_(function.inc_ref().ptr(), release) {}

  // `use` gets the function, with the GIL held.
  template <class Use>
  auto operator()(Use use) const {
    const HeldGil gil;
    try {
      return use(nb::handle(function_.get()));
    } catch (const nb::python_error& error) {
      const nb::str text =
          nb::str("{}: {}\n{}").format(error.type().attr("__name__"), error.value(), error.what());
      // The library knows only errors, so Ctrl-C is raised again once the call is over.
      if (error.matches(PyExc_KeyboardInterrupt)) PyErr_SetInterrupt();
      throw Error(text.c_str());
    }
  }

 private:
  static void release(PyObject* function) {
    if (!nb::is_alive()) return;
    const HeldGil gil;
    Py_DECREF(function);
  }

  std::shared_ptr<PyObject> function_;
};

CustomOp composition(std::string domain, std::string name, const nb::object& build) {
  const auto compose = [call = Callback(build)](Graph& graph, const GraphValues& inputs,
                                                const Attributes& attributes) {
    return call([&](nb::handle function) {
      const nb::object results = call_python(function, Graph(graph), inputs, to_dict(attributes));
      return nb::cast<GraphValues>(results);
    });
  };
  return {std::move(domain), std::move(name), compose};
}

std::vector<TensorType> call_types(nb::handle function, const std::vector<TensorType>& inputs,
                                   const Attributes& attributes) {
  nb::list arguments;
  for (const TensorType& input : inputs) arguments.append(describe(input));
  std::vector<TensorType> results;
  for (const auto& [dtype, shape] :
       nb::cast<std::vector<PlainType>>(call_python(function, arguments, to_dict(attributes)))) {
    results.push_back({dtype, shape});
  }
  return results;
}

// The function gets copies, which it may keep and change.
std::vector<Tensor> call_run(nb::handle function, const std::vector<Tensor>& inputs,
                             const Attributes& attributes) {
  nb::list arguments;
  for (const Tensor& input : inputs) arguments.append(to_python(copy_of(input)));
  return nb::cast<std::vector<Tensor>>(call_python(function, arguments, to_dict(attributes)));
}

template <class Call>
auto calling(Call call, const nb::object& function) {
  return [call, callback = Callback(function)](const auto& inputs, const Attributes& attributes) {
    return callback([&](nb::handle held) { return call(held, inputs, attributes); });
  };
}

CustomOp host_function(std::string domain, std::string name, const nb::object& types,
                       const nb::object& run) {
  return {std::move(domain), std::move(name),
          HostFunction{calling(call_types, types), calling(call_run, run)}};
}

}  // namespace

void bind_graph(nb::module_& m) {
  nb::class_<GraphValue>(m, "GraphValue")
      .def(nb::init<>())
      .def("__bool__", [](const GraphValue& value) { return static_cast<bool>(value); })
      .def("type", [](const GraphValue& value) {
        const std::optional<TensorType> type = value.type();
        return type ? describe(*type) : nb::none();
      });
  nb::class_<Graph>(m, "Graph")
      .def(nb::init<const std::map<std::string, int>&>())
      .def("input", &Graph::input, nb::arg(), nb::arg(), nb::arg().none())
      .def("constant", &Graph::constant)
      .def("add",
           [](Graph& graph, std::string type, GraphValues inputs, Attributes attributes,
              size_t outputs, std::string domain, std::string name) {
             return graph.add({std::move(type), std::move(inputs), std::move(attributes), outputs,
                               std::move(domain), std::move(name)});
           })
      .def("output", &Graph::output)
      .def("subgraph", &Graph::subgraph)
      .def("to_bytes", [](const Graph& graph) {
        const std::vector<std::byte> bytes = graph.to_bytes();
        return nb::bytes(bytes.data(), bytes.size());
      });
  m.def("to_tensor", to_tensor);

  m.def("compile_graph", [](const Graph& graph, const Options& options) {
    return without_gil([&] { return compile(graph, options); });
  });

  nb::class_<CustomOp>(m, "CustomOp")
      .def_static("composition", composition)
      .def_static("host_function", host_function);
}

}  // namespace graphkiln
