#pragma once

#include <span>
#include <vector>

#include "base/format.h"
#include "graphkiln/c_api.h"
#include "graphkiln/graphkiln.h"

// What the C API's handles hold, and how its failures become statuses.

struct graphkiln_options {
  graphkiln::Options compiling;
  graphkiln::LoadOptions loading;
  const char* unfit_for_loading = nullptr;  // the name of such an option, if one was set
};

struct graphkiln_run_options : graphkiln::RunOptions {};

struct graphkiln_port : graphkiln::Port {};

struct graphkiln_model {
  explicit graphkiln_model(graphkiln::Model compiled);

  graphkiln::Model model;
  std::vector<graphkiln_port> inputs;
  std::vector<graphkiln_port> outputs;
};

struct graphkiln_value {
  explicit graphkiln_value(graphkiln::Value content);

  graphkiln::Value value;                 // never none
  std::vector<graphkiln_value> tensors;   // of a sequence, or a map's keys and values
  std::vector<std::string_view> strings;  // of a tensor of them
};

namespace graphkiln::c {

// What is reported as GRAPHKILN_MISUSE.
struct Misuse : std::logic_error {
  using std::logic_error::logic_error;
};

// Makes the exception that is being handled this thread's last error.
graphkiln_status report(const char* function) noexcept;

template <class Work>
graphkiln_status status_of(const char* function, Work work) {
  try {
    work();
    return GRAPHKILN_OK;
  } catch (const std::exception&) {
    return report(function);
  }
}

template <class T>
T* required(T* pointer, const char* parameter) {
  if (pointer == nullptr) throw Misuse(kiln::format("`{}` is NULL", parameter));
  return pointer;
}

// An empty array may be NULL.
template <class T>
std::span<T> array(T* items, size_t count, const char* parameter) {
  return {count == 0 ? items : required(items, parameter), count};
}

// Sets `*result` to a new handle that holds what `make` returns, or on failure to NULL.
template <class Handle, class Make>
graphkiln_status create(const char* function, Handle** result, Make make) {
  return status_of(function, [&] {
    if (result == nullptr) throw Misuse("the place for the new handle is NULL");
    *result = nullptr;
    *result = new Handle(make());
  });
}

DType to_dtype(graphkiln_dtype dtype);
std::vector<Dim> to_dims(const graphkiln_dim* shape, size_t rank);
graphkiln_dim to_c(const Dim& dim);  // which it borrows
Options for_compiling(const graphkiln_options* options);

Values to_values(const char* const* names, graphkiln_value* const* inputs, size_t count);

// Throws unless there is a place for each of `ports`. `count` is the parameter that says how many.
void check_places(std::span<graphkiln_value*> places, const std::vector<Port>& ports,
                  const char* count);

// Gives each empty place a new handle, if `values` has one for its port. They are in one order.
void hand_out(const Values& values, const std::vector<Port>& ports,
              std::span<graphkiln_value*> places);

}  // namespace graphkiln::c
