// Tensors in a CUDA device's memory, from and to DLPack's capsules and the host.
#include <nanobind/ndarray.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/vector.h>

#include "api/python.h"
#include "arrays.h"
#include "interpreter.h"

namespace graphkiln {
namespace {

// A view of what the capsule holds, and an object that keeps that alive. `to_dtype` takes DLPack's
// code and width for the elements.
nb::tuple open_cuda(nb::handle capsule, nb::handle to_dtype) {
  using Dense = nb::ndarray<nb::ro, nb::c_contig, nb::device::cuda>;
  Dense array;
  if (!nb::try_cast(capsule, array, /*convert=*/false)) {
    throw nb::buffer_error("a CUDA array must be C-contiguous");
  }
  const nb::dlpack::dtype type = array.dtype();
  const Tensor tensor = Tensor::cuda_view(
      nb::cast<DType>(call_python(to_dtype, type.code, type.bits * type.lanes)),
      {array.shape_ptr(), array.shape_ptr() + array.ndim()}, array.data(), array.device_id());
  const nb::capsule owner(new Dense(array),
                          [](void* held) noexcept { delete static_cast<Dense*>(held); });
  return nb::make_tuple(tensor, owner);
}

nb::ndarray<> export_cuda(nb::handle owner, uint8_t code, uint8_t bits, uintptr_t stream) {
  const auto& tensor = nb::cast<const Tensor&>(owner);
  const std::vector<size_t> shape(tensor.shape().begin(), tensor.shape().end());
  return {tensor.cuda_data(reinterpret_cast<void*>(stream)),
          shape.size(),
          shape.data(),
          owner,
          /*strides=*/nullptr,
          {code, bits, 1},
          nb::device::cuda::value,
          *tensor.cuda_device()};
}

Tensor cuda_view(DType dtype, std::vector<int64_t> shape, uintptr_t address, int device) {
  return Tensor::cuda_view(dtype, std::move(shape), reinterpret_cast<const void*>(address), device);
}

// Calls `work` on a view of a host's array, without the GIL.
template <class Work>
auto with_view(nb::handle array, Work work) {
  Loans loans;
  const Value view = loans.input(nb::str("array"), array);
  return without_gil([&] { return work(view.tensor()); });
}

}  // namespace

void bind_cuda_arrays(nb::module_& m, nb::class_<Tensor>& tensor) {
  tensor.def_prop_ro("dtype", &Tensor::dtype)
      .def_prop_ro("shape", &Tensor::shape)
      .def_prop_ro("cuda_device", &Tensor::cuda_device)
      .def_prop_ro("cuda_address", [](const Tensor& self) {
        return reinterpret_cast<uintptr_t>(self.cuda_data());
      });
  m.def("cuda_view", cuda_view);
  m.def("to_cuda", [](nb::handle array, int device) {
    return with_view(array, [&](const Tensor& view) { return debug::to_cuda(view, device); });
  });
  m.def("to_host", [](const Tensor& on_cuda) {
    return to_python(without_gil([&] { return debug::to_host(on_cuda); }));
  });
  m.def("overwrite", [](const Tensor& on_cuda, nb::handle array) {
    with_view(array, [&](const Tensor& view) { debug::overwrite(on_cuda, view); });
  });
  m.def("synchronize_cuda",
        [](int device) { without_gil([&] { debug::synchronize_cuda(device); }); });
  m.def("open_cuda", open_cuda);
  m.def("export_cuda", export_cuda);
}

}  // namespace graphkiln
