// graphkiln._core: the C++ API over raw buffers. What needs numpy is in the Python sources.
#include <nanobind/nanobind.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/variant.h>
#include <nanobind/stl/vector.h>

#include <array>
#include <list>

#include "graphkiln/graphkiln.h"

namespace nb = nanobind;

namespace graphkiln {
namespace {

// Holds an object's dense memory in place, so that it can be read without the GIL.
class Buffer {
 public:
  explicit Buffer(nb::handle object) {
    if (PyObject_GetBuffer(object.ptr(), &view_, PyBUF_ND) != 0) throw nb::python_error();
  }
  ~Buffer() { PyBuffer_Release(&view_); }
  Buffer(const Buffer&) = delete;
  Buffer& operator=(const Buffer&) = delete;

  std::span<const std::byte> bytes() const {
    return {static_cast<const std::byte*>(view_.buf), static_cast<size_t>(view_.len)};
  }
  Tensor as_tensor(DType dtype) const {
    return Tensor::view(dtype, {view_.shape, view_.shape + view_.ndim}, view_.buf);
  }

 private:
  Py_buffer view_{};
};

template <class Work>
auto without_gil(Work work) {
  const nb::gil_scoped_release release;
  return work();
}

// Names and messages quote the model's file, which need not be valid UTF-8.
nb::object to_str(std::string_view text) {
  return nb::steal(PyUnicode_DecodeUTF8(text.data(), text.size(), "replace"));
}

std::string to_string(const nb::bytes& bytes) { return {bytes.c_str(), bytes.size()}; }

nb::list describe(const std::vector<Port>& ports) {
  nb::list result;
  for (const Port& port : ports) {
    nb::list shape;
    for (const Dim& dim : port.shape.value_or(std::vector<Dim>())) {
      const auto* text = std::get_if<std::string>(&dim);
      shape.append(text != nullptr ? to_str(*text) : nb::cast(dim));
    }
    result.append(nb::make_tuple(to_str(port.name), port.dtype,
                                 port.shape ? nb::object(nb::tuple(shape)) : nb::none(),
                                 port.is_sequence, port.is_optional));
  }
  return result;
}

// `given` is None, a pair of an element type and an array, or a list of such pairs.
Value borrow(nb::handle given, std::list<Buffer>& buffers) {
  const auto view = [&](nb::handle pair) {
    return buffers.emplace_back(pair[1]).as_tensor(nb::cast<DType>(pair[0]));
  };
  if (given.is_none()) return Value::none();
  if (!nb::isinstance<nb::list>(given)) return view(given);
  std::vector<Tensor> tensors;
  for (const nb::handle pair : given) tensors.push_back(view(pair));
  return Value::sequence(std::move(tensors));
}

nb::object lend(const Value& value) {
  const auto triple = [](const Tensor& tensor) {
    return nb::make_tuple(tensor.shape(), tensor.dtype(), Tensor(tensor));
  };
  if (value.is_none()) return nb::none();
  if (value.is_tensor()) return triple(value.tensor());
  nb::list triples;
  for (const Tensor& tensor : value.tensors()) triples.append(triple(tensor));
  return triples;
}

nb::list run(const Model& model, const nb::list& feed) {
  std::list<Buffer> buffers;
  Values inputs;
  for (const nb::handle item : feed) {
    const auto entry = nb::borrow<nb::tuple>(item);
    inputs.add(to_string(nb::cast<nb::bytes>(entry[0])), borrow(entry[1], buffers));
  }
  nb::list results;
  for (const NamedValue& output : without_gil([&] { return model.run(inputs); })) {
    results.append(lend(output.value));
  }
  return results;
}

nb::list list_devices() {
  nb::list result;
  for (const Device& device : without_gil(devices)) {
    result.append(nb::make_tuple(device.target, device.number, to_str(device.name),
                                 device.memory_bytes, device.is_gpu));
  }
  return result;
}

int export_tensor(PyObject* self, Py_buffer* view, int flags) {
  const std::span<std::byte> bytes = nb::inst_ptr<Tensor>(self)->mutable_bytes();
  return PyBuffer_FillInfo(view, self, bytes.data(), std::ssize(bytes), /*readonly=*/0, flags);
}

void bind_error(nb::module_& m) {
  PyObject* type = PyErr_NewExceptionWithDoc("graphkiln.Error", "A bad model, input or option.",
                                             PyExc_Exception, nullptr);
  m.attr("Error") = nb::handle(type);
  nb::register_exception_translator(
      [](const std::exception_ptr& thrown, void* payload) {
        try {
          std::rethrow_exception(thrown);
        } catch (const Error& error) {
          PyErr_SetObject(static_cast<PyObject*>(payload), to_str(error.what()).ptr());
        }
      },
      type);
}

void bind_tensor(nb::module_& m) {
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
      .value("uint2", DType::U2);

  static const std::array<PyType_Slot, 2> slots{
      {{Py_bf_getbuffer, reinterpret_cast<void*>(export_tensor)}, {0, nullptr}}};
  const nb::class_<Tensor> tensor(m, "Tensor", nb::type_slots(slots.data()));
}

void bind_model(nb::module_& m) {
  nb::class_<Options>(m, "Options")
      .def(nb::init<>())
      .def_rw("target", &Options::target)
      .def_rw("device", &Options::device)
      .def_rw("threads", &Options::threads)
      .def_rw("max_isa", &Options::max_isa)
      .def_rw("precision", &Options::precision)
      .def_rw("input_shapes", &Options::input_shapes)
      .def_rw("inputs", &Options::inputs)
      .def_rw("outputs", &Options::outputs)
      .def_rw("signature", &Options::signature);

  nb::class_<Model>(m, "Model")
      .def("inputs", [](const Model& model) { return describe(model.inputs()); })
      .def("outputs", [](const Model& model) { return describe(model.outputs()); })
      .def("compile_count", &Model::compile_count)
      .def("run", run);

  m.def("devices", list_devices);
  m.def("compile_file", [](const nb::bytes& path, const Options& options) {
    const std::string name = to_string(path);
    return without_gil([&] { return compile(name, options); });
  });
  m.def("compile_bytes", [](nb::handle source, const Options& options) {
    const Buffer buffer(source);
    return without_gil([&] { return compile(buffer.bytes(), options); });
  });
}

}  // namespace
}  // namespace graphkiln

NB_MODULE(_core, m) {
  // A daemon thread may rightly hold a model when the interpreter exits.
  nb::set_leak_warnings(false);
  m.attr("version") = graphkiln::version();
  graphkiln::bind_error(m);
  graphkiln::bind_tensor(m);
  graphkiln::bind_model(m);
}
