// Tensors in a device's memory, from and to DLPack and the host.
#include <nanobind/ndarray.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <map>

#include "api/python.h"
#include "arrays.h"
#include "interpreter.h"

namespace graphkiln {
namespace {

// DLPackExchangeAPI, of DLPack's major version 1. The functions return 0, or set an exception.
struct ExchangeTable {
  uint32_t major_version;
  uint32_t minor_version;
  std::array<const void*, 4> unused;
  int (*describe)(void* array, nb::dlpack::dltensor* tensor);  // may be null
  int (*current_stream)(int32_t device_type, int32_t device, void** stream);
};

const ExchangeTable* exchange_table_of(nb::handle type) {
  constexpr const char* kName = "dlpack_exchange_api";
  static const nb::handle attribute = PyUnicode_InternFromString("__dlpack_c_exchange_api__");
  const nb::object capsule = nb::getattr(type, attribute, nb::none());
  if (PyCapsule_IsValid(capsule.ptr(), kName) == 0) return nullptr;
  const auto* table = static_cast<const ExchangeTable*>(PyCapsule_GetPointer(capsule.ptr(), kName));
  return table->major_version == 1 && table->describe != nullptr ? table : nullptr;
}

bool is_dense(const nb::dlpack::dltensor& array) {
  int64_t count = 1;
  for (int axis = array.ndim - 1; axis >= 0 && array.strides != nullptr; --axis) {
    if (array.shape[axis] > 1 && array.strides[axis] != count) return false;
    count *= array.shape[axis];
  }
  return true;
}

std::optional<DType> element_type(nb::dlpack::dtype type) {
  static std::map<std::pair<int, int>, std::optional<DType>> known;  // The GIL guards it.
  const std::pair<int, int> key(type.code, type.lanes == 1 ? type.bits : 0);
  if (!known.contains(key)) {
    const nb::object find = nb::module_::import_("graphkiln._arrays").attr("find_dlpack_type");
    known.emplace(key, nb::cast<std::optional<DType>>(call_python(find, key.first, key.second)));
  }
  return known.at(key);
}

// A view of what the capsule holds, and an object that keeps that alive. `to_dtype` takes DLPack's
// code and width for the elements.
nb::tuple open_cuda(nb::handle capsule, nb::handle to_dtype) {
  using Dense = nb::ndarray<nb::ro, nb::c_contig, nb::device::cuda>;
  Dense array;
  if (!nb::try_cast(capsule, array, /*convert=*/false)) {
    throw nb::buffer_error("a CUDA array must be C-contiguous");
  }
  const nb::dlpack::dtype type = array.dtype();
  const Tensor tensor = Tensor::mutable_cuda_view(
      nb::cast<DType>(call_python(to_dtype, type.code, type.bits * type.lanes)),
      {array.shape_ptr(), array.shape_ptr() + array.ndim()}, const_cast<void*>(array.data()),
      array.device_id());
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
  return Tensor::mutable_cuda_view(dtype, std::move(shape), reinterpret_cast<void*>(address),
                                   device);
}

// Calls `work` on a view of a host's array, without the GIL.
template <class Work>
auto with_view(nb::handle array, Work work) {
  Loans loans;
  const Value view = loans.input(nb::str("array"), array);
  return without_gil([&] { return work(view.tensor()); });
}

}  // namespace

// Whatever is wrong with an array, __dlpack__() then says it.
std::optional<ExchangedArray> exchange(nb::handle given) {
  const ExchangeTable* table = exchange_table_of(given.type());
  if (table == nullptr) return std::nullopt;
  nb::dlpack::dltensor array;
  void* stream = nullptr;
  if (table->describe(given.ptr(), &array) != 0 ||
      array.device.device_type != nb::device::cuda::value || !is_dense(array) ||
      table->current_stream(array.device.device_type, array.device.device_id, &stream) != 0) {
    PyErr_Clear();
    return std::nullopt;
  }
  std::vector<int64_t> shape(array.shape, array.shape + array.ndim);
  const std::optional<DType> dtype = element_type(array.dtype);
  if (!dtype) return std::nullopt;
  return ExchangedArray{
      Tensor::mutable_cuda_view(*dtype, std::move(shape),
                                static_cast<std::byte*>(array.data) + array.byte_offset,
                                array.device.device_id),
      std::max<uintptr_t>(reinterpret_cast<uintptr_t>(stream), 1)};
}

void bind_cuda_arrays(nb::module_& m, nb::class_<Tensor>& tensor) {
  tensor.def_prop_ro("dtype", &Tensor::dtype)
      .def_prop_ro("shape", &Tensor::shape)
      .def_prop_ro("cuda_device", &Tensor::cuda_device)
      .def_prop_ro("cuda_address", [](const Tensor& self) {
        return reinterpret_cast<uintptr_t>(self.cuda_data());
      });
  m.def("cuda_view", cuda_view);
  m.def(
      "to_device",
      [](nb::handle array, const std::string& target, std::optional<int> device) {
        return with_view(
            array, [&](const Tensor& view) { return debug::to_device(view, target, device); });
      },
      nb::arg(), nb::arg(), nb::arg().none());
  m.def("to_host", [](const Tensor& on_device) {
    return to_python(without_gil([&] { return debug::to_host(on_device); }));
  });
  m.def("overwrite", [](const Tensor& on_device, nb::handle array) {
    with_view(array, [&](const Tensor& view) { debug::overwrite(on_device, view); });
  });
  m.def("reshaped", debug::reshaped);
  m.def("synchronize_cuda",
        [](int device) { without_gil([&] { debug::synchronize_cuda(device); }); });
  m.def("open_cuda", open_cuda);
  m.def("export_cuda", export_cuda);
}

}  // namespace graphkiln
