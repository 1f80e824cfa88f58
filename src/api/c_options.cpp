#include "api/c_handles.h"

namespace {

using namespace graphkiln;
using c::required;

// For an option that both Options and LoadOptions have.
template <class Set>
graphkiln_status set_for_both(const char* function, graphkiln_options* options, Set set) {
  return c::status_of(function, [&] {
    set(required(options, "options")->compiling);
    set(options->loading);
  });
}

template <class Set>
graphkiln_status set_for_compiling(const char* function, graphkiln_options* options,
                                   const char* option, Set set) {
  return c::status_of(function, [&] {
    set(required(options, "options")->compiling);
    options->unfit_for_loading = option;
  });
}

}  // namespace

graphkiln_status graphkiln_options_create(graphkiln_options** options) {
  return c::create(__func__, options, [] { return graphkiln_options(); });
}

void graphkiln_options_destroy(graphkiln_options* options) { delete options; }

graphkiln_status graphkiln_options_set_target(graphkiln_options* options, const char* target) {
  return set_for_both(__func__, options, [&](auto& to) { to.target = required(target, "target"); });
}

graphkiln_status graphkiln_options_set_device(graphkiln_options* options, int device) {
  return set_for_both(__func__, options, [&](auto& to) { to.device = device; });
}

graphkiln_status graphkiln_options_set_threads(graphkiln_options* options, int threads) {
  return set_for_both(__func__, options, [&](auto& to) { to.threads = threads; });
}

graphkiln_status graphkiln_options_set_memory_limit(graphkiln_options* options, int64_t bytes) {
  return set_for_both(__func__, options, [&](auto& to) { to.memory_limit = bytes; });
}

graphkiln_status graphkiln_options_set_precision(graphkiln_options* options,
                                                 const char* precision) {
  return set_for_compiling(__func__, options, "precision",
                           [&](Options& to) { to.precision = required(precision, "precision"); });
}

graphkiln_status graphkiln_options_set_max_isa(graphkiln_options* options, const char* max_isa) {
  return set_for_compiling(__func__, options, "max_isa",
                           [&](Options& to) { to.max_isa = required(max_isa, "max_isa"); });
}

graphkiln_status graphkiln_options_set_signature(graphkiln_options* options,
                                                 const char* signature) {
  return set_for_compiling(__func__, options, "signature",
                           [&](Options& to) { to.signature = required(signature, "signature"); });
}

graphkiln_status graphkiln_options_set_input_shape(graphkiln_options* options, const char* input,
                                                   const graphkiln_dim* shape, size_t rank) {
  return set_for_compiling(__func__, options, "input_shape", [&](Options& to) {
    std::vector<Dim> dims = c::to_dims(shape, rank);
    to.input_shapes[required(input, "input")] = std::move(dims);
  });
}

graphkiln_status graphkiln_options_add_input(graphkiln_options* options, const char* name) {
  return set_for_compiling(__func__, options, "input",
                           [&](Options& to) { to.inputs.emplace_back(required(name, "name")); });
}

graphkiln_status graphkiln_options_add_output(graphkiln_options* options, const char* name) {
  return set_for_compiling(__func__, options, "output",
                           [&](Options& to) { to.outputs.emplace_back(required(name, "name")); });
}

graphkiln_status graphkiln_run_options_create(graphkiln_run_options** options) {
  return c::create(__func__, options, [] { return graphkiln_run_options(); });
}

void graphkiln_run_options_destroy(graphkiln_run_options* options) { delete options; }

graphkiln_status graphkiln_run_options_set_timeout(graphkiln_run_options* options, double seconds) {
  return c::status_of(__func__, [&] { required(options, "options")->timeout = seconds; });
}

graphkiln_status graphkiln_run_options_set_should_stop(graphkiln_run_options* options,
                                                       bool (*should_stop)(void*), void* context) {
  return c::status_of(__func__, [&] {
    required(options, "options")->should_stop =
        std::bind_front(required(should_stop, "should_stop"), context);
  });
}
