#include <memory>

#include "api/c_graph_handles.h"

namespace {

using namespace graphkiln;
using c::required;

void check(const char* error) {
  if (error != nullptr) throw Error(error);
}

template <class T>
const T& given(const T* output) {
  if (output == nullptr) throw Error("its callback has left an output NULL");
  return *output;
}

// A custom operator's callbacks, with the signatures of C++.
struct Callbacks {
  size_t output_count;
  void* context;

  GraphValues compose(graphkiln_compose callback, Graph& graph, const GraphValues& inputs,
                      const Attributes& attributes) const {
    graphkiln_graph handle{graph};
    std::vector<const graphkiln_graph_value*> arguments;
    arguments.reserve(inputs.size());
    for (const GraphValue& input : inputs) arguments.push_back(handle.keep(input));
    const graphkiln_attributes named(attributes);
    std::vector<const graphkiln_graph_value*> outputs(output_count);
    check(callback(context, &handle, arguments.data(), arguments.size(), &named, outputs.data()));
    GraphValues results;
    for (const graphkiln_graph_value* output : outputs) results.push_back(given(output).value);
    return results;
  }

  std::vector<TensorType> types(graphkiln_types callback, const std::vector<TensorType>& inputs,
                                const Attributes& attributes) const {
    std::list<c::TypeView> views;
    std::vector<graphkiln_tensor_type> arguments;
    arguments.reserve(inputs.size());
    for (const TensorType& input : inputs) arguments.push_back(views.emplace_back(input).get());
    const graphkiln_attributes named(attributes);
    std::vector<graphkiln_tensor_type> outputs(output_count, {.dtype = -1});
    check(callback(context, arguments.data(), arguments.size(), &named, outputs.data()));
    std::vector<TensorType> results;
    results.reserve(output_count);
    for (const graphkiln_tensor_type& output : outputs) results.push_back(c::to_type(output));
    return results;
  }

  std::vector<Tensor> run(graphkiln_function callback, const std::vector<Tensor>& inputs,
                          const Attributes& attributes) const {
    std::list<graphkiln_value> handles;
    std::vector<const graphkiln_value*> arguments;
    arguments.reserve(inputs.size());
    for (const Tensor& input : inputs) arguments.push_back(&handles.emplace_back(input));
    const graphkiln_attributes named(attributes);
    std::vector<graphkiln_value*> outputs(output_count);
    const char* error =
        callback(context, arguments.data(), arguments.size(), &named, outputs.data());
    const std::vector<std::unique_ptr<graphkiln_value>> owned(outputs.begin(), outputs.end());
    check(error);
    std::vector<Tensor> results;
    results.reserve(output_count);
    for (const graphkiln_value* output : outputs) results.push_back(given(output).value.tensor());
    return results;
  }
};

void add(graphkiln_options* options, const char* domain, const char* name,
         const decltype(CustomOp::definition)& definition) {
  const CustomOp op{domain != nullptr ? domain : "", required(name, "name"), definition};
  required(options, "options")->compiling.custom_ops.push_back(op);
  options->loading.custom_ops.push_back(op);
}

}  // namespace

graphkiln_status graphkiln_options_add_composition(graphkiln_options* options, const char* domain,
                                                   const char* name, size_t output_count,
                                                   graphkiln_compose compose, void* context) {
  return c::status_of(__func__, [&] {
    const Callbacks callbacks{output_count, context};
    add(options, domain, name,
        Composition(std::bind_front(&Callbacks::compose, callbacks, required(compose, "compose"))));
  });
}

graphkiln_status graphkiln_options_add_host_function(graphkiln_options* options, const char* domain,
                                                     const char* name, size_t output_count,
                                                     graphkiln_types types,
                                                     graphkiln_function function, void* context) {
  return c::status_of(__func__, [&] {
    const Callbacks callbacks{output_count, context};
    add(options, domain, name,
        HostFunction{std::bind_front(&Callbacks::types, callbacks, required(types, "types")),
                     std::bind_front(&Callbacks::run, callbacks, required(function, "function"))});
  });
}
