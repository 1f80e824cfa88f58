#pragma once

#include <nanobind/nanobind.h>

#include <list>
#include <optional>

#include "graphkiln/graphkiln.h"

// Between Python's arrays and the library's tensors. A dense numpy array is handled here alone, so
// that a run costs little; graphkiln._arrays turns everything else into one.
namespace graphkiln {

namespace nb = nanobind;

// Holds an object's dense memory in place, so that it can be used without the GIL.
class Buffer {
 public:
  explicit Buffer(nb::handle object, int flags = PyBUF_ND);
  ~Buffer() { PyBuffer_Release(&view_); }
  Buffer(const Buffer&) = delete;
  Buffer& operator=(const Buffer&) = delete;

  const Py_buffer& view() const { return view_; }
  std::span<const std::byte> bytes() const {
    return {static_cast<const std::byte*>(view_.buf), static_cast<size_t>(view_.len)};
  }

 private:
  Py_buffer view_{};
};

// A dense CUDA array, whose library has described it through DLPack's table of C functions. That
// takes a fraction of the time that __dlpack__() does, and orders nothing.
struct ExchangedArray {
  Tensor tensor;
  uintptr_t stream;  // the library's current one, where 1 is the default
};
std::optional<ExchangedArray> exchange(nb::handle given);

// The memory that one run borrows from its caller. These raise ValueError for a bad array.
class Loans {
 public:
  Loans() = default;
  // For a run on `stream`. Without one, it takes the stream that is current for all of the arrays,
  // if their libraries tell.
  Loans(std::optional<uintptr_t> stream, const nb::dict& inputs, const nb::dict& outputs);

  std::optional<void*> stream() const;
  Value input(nb::handle name, nb::handle given);
  Tensor output(nb::handle name, nb::handle given);

 private:
  std::optional<Tensor> as_it_is(nb::handle given, bool is_output);
  Tensor converted(nb::handle pair, bool is_output);  // as graphkiln._arrays gives it

  std::optional<uintptr_t> stream_;
  std::list<Buffer> buffers_;
  std::vector<nb::object> cuda_arrays_;
  std::vector<std::pair<nb::handle, ExchangedArray>> exchanged_;
};

// An array over the tensor's own memory, a list of them, or None. Strings are copied into an array
// of objects, and maps into dicts.
nb::object to_python(const Value& value);

Value copy_of(const Value& value);  // in memory of its own
nb::tuple to_tuple(const std::vector<Dim>& shape);

void bind_arrays(nb::module_& m);
void bind_cuda_arrays(nb::module_& m, nb::class_<Tensor>& tensor);

}  // namespace graphkiln
