#include "arrays.h"

#include <nanobind/ndarray.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/vector.h>

#include <algorithm>
#include <array>

#include "api/python.h"
#include "interpreter.h"
#include "text.h"

namespace graphkiln {
namespace {

constexpr size_t kTypeCount = static_cast<size_t>(DType::U2) + 1;

// What this file needs of numpy. The GIL guards it, and the references are never given back.
struct Numpy {
  nb::handle ndarray;
  nb::handle dtype_attribute;
  std::array<nb::handle, kTypeCount> dtypes;  // those that have been used
} numpy;

nb::object helper(const char* name) { return nb::module_::import_("graphkiln._arrays").attr(name); }

nb::handle numpy_dtype(DType dtype) {
  nb::handle& known = numpy.dtypes[static_cast<size_t>(dtype)];
  if (!known) known = call_python(helper("numpy_dtype"), dtype).release();
  return known;
}

Tensor to_tensor(const Py_buffer& view, DType dtype, bool is_output) {
  std::vector<int64_t> shape(view.shape, view.shape + view.ndim);
  return is_output ? Tensor::mutable_view(dtype, std::move(shape), view.buf)
                   : Tensor::view(dtype, std::move(shape), view.buf);
}

Tensor from_strings(std::vector<int64_t> shape, const std::vector<nb::bytes>& strings) {
  std::vector<std::string_view> views;
  views.reserve(strings.size());
  for (const nb::bytes& string : strings) views.emplace_back(string.c_str(), string.size());
  return Tensor::from_strings(std::move(shape), views);
}

nb::object to_objects(const Tensor& tensor) {
  nb::list strings;
  for (const std::string_view string : tensor.strings()) strings.append(to_exact_str(string));
  return call_python(helper("object_array"), strings, tensor.shape());
}

nb::object to_array(const Tensor& tensor) {
  if (tensor.dtype() == DType::String) return to_objects(tensor);
  if (debug::is_on_device(tensor)) {
    return call_python(tensor.cuda_device()
                           ? nb::module_::import_("graphkiln._cuda").attr("CudaArray")
                           : helper("DeviceArray"),
                       Tensor(tensor));
  }
  const std::vector<int64_t>& sizes = tensor.shape();
  const nb::object shape = nb::steal(PyTuple_New(std::ssize(sizes)));
  for (Py_ssize_t axis = 0; axis < std::ssize(sizes); ++axis) {
    PyTuple_SetItem(shape.ptr(), axis, nb::int_(sizes[axis]).release().ptr());
  }
  return numpy.ndarray(shape, numpy_dtype(tensor.dtype()), Tensor(tensor));
}

int export_tensor(PyObject* self, Py_buffer* view, int flags) {
  if (debug::is_on_device(*nb::inst_ptr<Tensor>(self)) ||
      nb::inst_ptr<Tensor>(self)->dtype() == DType::String) {
    PyErr_SetString(PyExc_BufferError, "it is on a device, or holds strings");
    return -1;
  }
  const std::span<std::byte> bytes = nb::inst_ptr<Tensor>(self)->mutable_bytes();
  return PyBuffer_FillInfo(view, self, bytes.data(), std::ssize(bytes), /*readonly=*/0, flags);
}

// DLPack's code and width for the elements, and an array of unsigned integers over them: numpy's
// own import knows neither bf16 nor the 8-bit floats.
template <class... Access>
nb::tuple as_bits(const nb::ndarray<Access...>& array) {
  if (array.device_type() == nb::device::cuda::value) {
    throw nb::buffer_error("this capsule is of a CUDA array; give the array itself");
  }
  const nb::dlpack::dtype type = array.dtype();
  const nb::dlpack::dtype bits{static_cast<uint8_t>(nb::dlpack::dtype_code::UInt), type.bits, 1};
  if (type.lanes != 1 || type.bits < 8 || type.bits > 64) {
    return nb::make_tuple(type.code, type.bits * type.lanes, nb::none());
  }
  const std::vector<size_t> shape(array.shape_ptr(), array.shape_ptr() + array.ndim());
  using Held = nb::ndarray<Access...>;
  const nb::capsule owner(new Held(array),
                          [](void* held) noexcept { delete static_cast<Held*>(held); });
  return nb::make_tuple(type.code, type.bits,
                        nb::ndarray<nb::numpy, Access...>(array.data(), shape.size(), shape.data(),
                                                          owner, array.stride_ptr(), bits));
}

nb::tuple open_dlpack(nb::handle capsule) {
  if (nb::ndarray<> writable; nb::try_cast(capsule, writable, /*convert=*/false)) {
    return as_bits(writable);
  }
  return as_bits(nb::cast<nb::ndarray<nb::ro>>(capsule, /*convert=*/false));
}

}  // namespace

Buffer::Buffer(nb::handle object, int flags) {
  if (PyObject_GetBuffer(object.ptr(), &view_, flags) != 0) throw nb::python_error();
}

Loans::Loans(std::optional<uintptr_t> stream, const nb::dict& inputs, const nb::dict& outputs)
    : stream_(stream) {
  std::optional<uintptr_t> current;
  bool is_common = true;
  for (const nb::dict* arrays : {&inputs, &outputs}) {
    for (const auto [name, given] : *arrays) {
      if (given.type().is(numpy.ndarray)) return;
      if (std::optional<ExchangedArray> array = exchange(given)) {
        is_common &= std::exchange(current, array->stream).value_or(array->stream) == array->stream;
        exchanged_.emplace_back(given, std::move(*array));
      } else if (!given.is_none()) {
        is_common = false;
      }
    }
  }
  if (!stream_ && is_common) stream_ = current;
}

std::optional<void*> Loans::stream() const {
  return stream_ ? std::optional(reinterpret_cast<void*>(*stream_)) : std::nullopt;
}

std::optional<Tensor> Loans::as_it_is(nb::handle given, bool is_output) {
  for (const auto& [object, array] : exchanged_) {
    if (object.is(given) && array.stream == stream_) return array.tensor;
  }
  if (!given.type().is(numpy.ndarray)) return std::nullopt;
  const nb::object dtype = nb::getattr(given, numpy.dtype_attribute);
  const auto* known = std::ranges::find_if(numpy.dtypes, [&](nb::handle x) { return x.is(dtype); });
  if (known == numpy.dtypes.end()) return std::nullopt;
  const Py_buffer& view = buffers_.emplace_back(given, PyBUF_STRIDES).view();
  const bool is_aligned = reinterpret_cast<uintptr_t>(view.buf) % view.itemsize == 0;
  if (!is_aligned || PyBuffer_IsContiguous(&view, 'C') == 0) return std::nullopt;
  if (is_output && view.readonly != 0) return std::nullopt;
  return to_tensor(view, static_cast<DType>(known - numpy.dtypes.begin()), is_output);
}

Tensor Loans::converted(nb::handle pair, bool is_output) {
  if (nb::isinstance<Tensor>(pair[0])) {
    cuda_arrays_.emplace_back(pair[1]);
    return nb::cast<Tensor>(pair[0]);
  }
  const auto dtype = nb::cast<DType>(pair[0]);
  numpy_dtype(dtype);  // so that as_it_is() knows the type next time
  return to_tensor(buffers_.emplace_back(pair[1]).view(), dtype, is_output);
}

Value Loans::input(nb::handle name, nb::handle given) {
  if (std::optional<Tensor> tensor = as_it_is(given, /*is_output=*/false)) return *tensor;
  if (given.is_none()) return Value::none();
  if (nb::isinstance<nb::dict>(given)) {
    const nb::object parts = call_python(helper("keys_and_values"), name, given);
    return Value::map(converted(parts[0], /*is_output=*/false),
                      converted(parts[1], /*is_output=*/false));
  }
  const nb::object dense = call_python(helper("readable"), name, given, stream_);
  if (!nb::isinstance<nb::list>(dense)) return converted(dense, /*is_output=*/false);
  std::vector<Tensor> tensors;
  for (const nb::handle pair : dense) tensors.push_back(converted(pair, /*is_output=*/false));
  return Value::sequence(std::move(tensors));
}

Tensor Loans::output(nb::handle name, nb::handle given) {
  if (std::optional<Tensor> tensor = as_it_is(given, /*is_output=*/true)) return *tensor;
  return converted(call_python(helper("writable"), name, given, stream_), /*is_output=*/true);
}

nb::object to_python(const Value& value) {
  if (value.is_tensor()) return to_array(value.tensor());
  if (value.is_none()) return nb::none();
  if (value.is_map())
    return call_python(helper("zipped"), to_array(value.map_keys()), to_array(value.map_values()));
  nb::list arrays;
  for (const Tensor& tensor : value.tensors()) arrays.append(to_array(tensor));
  return arrays;
}

Value copy_of(const Value& value) {
  if (value.is_none()) return value;
  const auto copy = [](const Tensor& view) {
    if (debug::is_on_device(view)) return view;      // which the library refuses
    if (view.dtype() == DType::String) return view;  // which is a copy already
    Tensor tensor(view.dtype(), view.shape());
    std::ranges::copy(view.bytes(), tensor.mutable_bytes().begin());
    return tensor;
  };
  if (value.is_tensor()) return copy(value.tensor());
  if (value.is_map()) return Value::map(copy(value.map_keys()), copy(value.map_values()));
  std::vector<Tensor> tensors = value.tensors();
  std::ranges::transform(tensors, tensors.begin(), copy);
  return Value::sequence(std::move(tensors));
}

nb::tuple to_tuple(const std::vector<Dim>& shape) {
  nb::list sizes;
  for (const Dim& dim : shape) {
    const auto* text = std::get_if<std::string>(&dim);
    sizes.append(text != nullptr ? to_str(*text) : nb::int_(std::get<int64_t>(dim)));
  }
  return nb::tuple(sizes);
}

void bind_arrays(nb::module_& m) {
  numpy.ndarray = nb::object(nb::module_::import_("numpy").attr("ndarray")).release();
  numpy.dtype_attribute = PyUnicode_InternFromString("dtype");

  // The members are named as numpy and ml_dtypes name the types.
  nb::enum_<DType>(m, "DType")
      .value("bool", DType::Bool)
      .value("int8", DType::I8)
      .value("int16", DType::I16)
      .value("int32", DType::I32)
      .value("int64", DType::I64)
      .value("uint8", DType::U8)
      .value("uint16", DType::U16)
      .value("uint32", DType::U32)
      .value("uint64", DType::U64)
      .value("float16", DType::F16)
      .value("bfloat16", DType::BF16)
      .value("float32", DType::F32)
      .value("float64", DType::F64)
      .value("float8_e4m3fn", DType::F8E4M3FN)
      .value("float8_e4m3fnuz", DType::F8E4M3FNUZ)
      .value("float8_e5m2", DType::F8E5M2)
      .value("float8_e5m2fnuz", DType::F8E5M2FNUZ)
      .value("float8_e8m0fnu", DType::F8E8M0)
      .value("float6_e2m3fn", DType::F6E2M3)
      .value("float6_e3m2fn", DType::F6E3M2)
      .value("float4_e2m1fn", DType::F4E2M1)
      .value("int4", DType::I4)
      .value("uint4", DType::U4)
      .value("int2", DType::I2)
      .value("uint2", DType::U2)
      .value("object", DType::String);

  static const std::array<PyType_Slot, 2> slots{
      {{Py_bf_getbuffer, reinterpret_cast<void*>(export_tensor)}, {0, nullptr}}};
  nb::class_<Tensor> tensor(m, "Tensor", nb::type_slots(slots.data()));
  bind_cuda_arrays(m, tensor);
  m.def("from_strings", from_strings);
  m.def("open_dlpack", open_dlpack);
}

}  // namespace graphkiln
