#include <algorithm>
#include <utility>

#include "api/c_handles.h"

graphkiln_model::graphkiln_model(graphkiln::Model compiled) : model(std::move(compiled)) {
  for (const graphkiln::Port& port : model.inputs()) inputs.push_back({port});
  for (const graphkiln::Port& port : model.outputs()) outputs.push_back({port});
}

namespace graphkiln::c {

Values to_values(const char* const* names, graphkiln_value* const* inputs, size_t count) {
  Values values;
  for (size_t index = 0; index < count; ++index) {
    const graphkiln_value* input = required(inputs, "inputs")[index];
    values.add(required(required(names, "names")[index], "names[i]"),
               input != nullptr ? input->value : Value::none());
  }
  return values;
}

std::vector<Dim> to_dims(const graphkiln_dim* shape, size_t rank) {
  std::vector<Dim> dims;
  for (const graphkiln_dim& dim : array(shape, rank, "shape"))
    dims.push_back(dim.name != nullptr ? Dim(dim.name) : Dim(dim.size));
  return dims;
}

graphkiln_dim to_c(const Dim& dim) {
  const auto* name = std::get_if<std::string>(&dim);
  return name != nullptr ? graphkiln_dim{-1, name->c_str()} : graphkiln_dim{std::get<int64_t>(dim)};
}

Options for_compiling(const graphkiln_options* options) {
  return options != nullptr ? options->compiling : Options();
}

void check_places(std::span<graphkiln_value*> places, const std::vector<Port>& ports,
                  const char* count) {
  if (places.size() == ports.size()) return;
  throw Misuse(kiln::format("`{}` must be {}, as the model's is, not {}", count, ports.size(),
                            places.size()));
}

// No handle is given away until all have been made.
void hand_out(const Values& values, const std::vector<Port>& ports,
              std::span<graphkiln_value*> places) {
  std::vector<std::unique_ptr<graphkiln_value>> made(places.size());
  size_t index = 0;
  for (const auto& [name, value] : values) {
    while (index < ports.size() && ports[index].name != name) ++index;
    if (index == ports.size()) break;  // at a session's variables, which have no port
    if (places[index] == nullptr && !value.is_none())
      made[index] = std::make_unique<graphkiln_value>(value);
    ++index;
  }
  for (index = 0; index < places.size(); ++index) {
    if (made[index]) places[index] = made[index].release();
  }
}

}  // namespace graphkiln::c

namespace {

using namespace graphkiln;
using c::for_compiling;
using c::required;
using c::to_values;

LoadOptions for_loading(const graphkiln_options* options) {
  if (options == nullptr) return {};
  if (options->unfit_for_loading != nullptr) {
    throw c::Misuse(kiln::format(
        R"(the option "{}" is part of a saved model; set only target, device, threads, memory_limit and custom operators)",
        options->unfit_for_loading));
  }
  return options->loading;
}

std::span<const std::byte> to_bytes(const void* bytes, size_t size) {
  return c::array(static_cast<const std::byte*>(bytes), size, "bytes");
}

// Runs the model into the values in `places`, and puts new ones in the places that are empty.
void run(const graphkiln_model& model, const Values& inputs, std::span<graphkiln_value*> places,
         const RunOptions& options = {}) {
  c::check_places(places, model.model.outputs(), "output_count");
  Values buffers;
  for (size_t index = 0; index < places.size(); ++index) {
    if (places[index] != nullptr) buffers.add(model.outputs[index].name, places[index]->value);
  }
  c::hand_out(model.model.run(inputs, buffers, options), model.model.outputs(), places);
}

}  // namespace

graphkiln_status graphkiln_compile(const char* path, const graphkiln_options* options,
                                   graphkiln_model** model) {
  return c::create(__func__, model,
                   [&] { return compile(required(path, "path"), for_compiling(options)); });
}

graphkiln_status graphkiln_compile_bytes(const void* bytes, size_t size,
                                         const graphkiln_options* options,
                                         graphkiln_model** model) {
  return c::create(__func__, model,
                   [&] { return compile(to_bytes(bytes, size), for_compiling(options)); });
}

graphkiln_status graphkiln_save(const graphkiln_model* model, const char* path) {
  return c::status_of(__func__,
                      [&] { required(model, "model")->model.save(required(path, "path")); });
}

graphkiln_status graphkiln_load(const char* path, const graphkiln_options* options,
                                graphkiln_model** model) {
  return c::create(__func__, model,
                   [&] { return load(required(path, "path"), for_loading(options)); });
}

graphkiln_status graphkiln_load_bytes(const void* bytes, size_t size,
                                      const graphkiln_options* options, graphkiln_model** model) {
  return c::create(__func__, model,
                   [&] { return load(to_bytes(bytes, size), for_loading(options)); });
}

void graphkiln_model_destroy(graphkiln_model* model) { delete model; }

size_t graphkiln_model_input_count(const graphkiln_model* model) {
  return model != nullptr ? model->inputs.size() : 0;
}

size_t graphkiln_model_output_count(const graphkiln_model* model) {
  return model != nullptr ? model->outputs.size() : 0;
}

const graphkiln_port* graphkiln_model_input(const graphkiln_model* model, size_t index) {
  return index < graphkiln_model_input_count(model) ? &model->inputs[index] : nullptr;
}

const graphkiln_port* graphkiln_model_output(const graphkiln_model* model, size_t index) {
  return index < graphkiln_model_output_count(model) ? &model->outputs[index] : nullptr;
}

int64_t graphkiln_model_compile_count(const graphkiln_model* model) {
  return model != nullptr ? model->model.compile_count() : 0;
}

const char* graphkiln_model_precision(const graphkiln_model* model) {
  // NOLINTNEXTLINE(bugprone-suspicious-stringview-data-usage): it views a literal.
  return model != nullptr ? model->model.precision().data() : nullptr;
}

const char* graphkiln_port_name(const graphkiln_port* port) {
  return port != nullptr ? port->name.c_str() : nullptr;
}

graphkiln_dtype graphkiln_port_dtype(const graphkiln_port* port) {
  return port != nullptr && port->dtype ? static_cast<graphkiln_dtype>(*port->dtype) : -1;
}

graphkiln_dtype graphkiln_port_key_dtype(const graphkiln_port* port) {
  return port != nullptr && port->key_dtype ? static_cast<graphkiln_dtype>(*port->key_dtype) : -1;
}

int64_t graphkiln_port_rank(const graphkiln_port* port) {
  return port != nullptr && port->shape ? std::ssize(*port->shape) : -1;
}

graphkiln_dim graphkiln_port_dim(const graphkiln_port* port, size_t axis) {
  if (std::cmp_greater_equal(axis, graphkiln_port_rank(port))) return {.size = -1};
  return c::to_c((*port->shape)[axis]);
}

graphkiln_quantization graphkiln_port_quantization(const graphkiln_port* port) {
  if (port == nullptr || !port->quantization) return {};
  return {port->quantization->scale, port->quantization->zero_point};
}

bool graphkiln_port_is_sequence(const graphkiln_port* port) {
  return port != nullptr && port->is_sequence;
}

bool graphkiln_port_is_optional(const graphkiln_port* port) {
  return port != nullptr && port->is_optional;
}

graphkiln_status graphkiln_run(const graphkiln_model* model, const char* const* names,
                               graphkiln_value* const* inputs, size_t input_count,
                               graphkiln_value** outputs, size_t output_count) {
  return c::status_of(__func__, [&] {
    const std::span<graphkiln_value*> places = c::array(outputs, output_count, "outputs");
    std::ranges::fill(places, nullptr);
    run(*required(model, "model"), to_values(names, inputs, input_count), places);
  });
}

graphkiln_status graphkiln_run_into(const graphkiln_model* model, const char* const* names,
                                    graphkiln_value* const* inputs, size_t input_count,
                                    graphkiln_value** outputs, size_t output_count) {
  return c::status_of(__func__, [&] {
    run(*required(model, "model"), to_values(names, inputs, input_count),
        c::array(outputs, output_count, "outputs"));
  });
}

graphkiln_status graphkiln_run_with(const graphkiln_model* model,
                                    const graphkiln_run_options* options, const char* const* names,
                                    graphkiln_value* const* inputs, size_t input_count,
                                    graphkiln_value** outputs, size_t output_count) {
  return c::status_of(__func__, [&] {
    run(*required(model, "model"), to_values(names, inputs, input_count),
        c::array(outputs, output_count, "outputs"),
        options != nullptr ? *options : graphkiln_run_options());
  });
}
