// graphkiln._core: the C++ API, on which the package's Python sources build.
#include <nanobind/nanobind.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/variant.h>
#include <nanobind/stl/vector.h>

#include <algorithm>
#include <atomic>
#include <future>
#include <thread>
#include <utility>

#include "api/python.h"
#include "arrays.h"
#include "base/progress.h"
#include "description.h"
#include "graph.h"
#include "graphkiln/session.h"
#include "interpreter.h"
#include "text.h"

namespace graphkiln {
namespace {

nb::list describe(const std::vector<Port>& ports) {
  nb::list result;
  for (const Port& port : ports) {
    const auto& q = port.quantization;
    result.append(nb::make_tuple(
        to_str(port.name), port.dtype, port.shape ? nb::object(to_tuple(*port.shape)) : nb::none(),
        port.is_sequence, port.is_optional, port.key_dtype,
        q ? nb::object(nb::make_tuple(q->scale, q->zero_point)) : nb::none()));
  }
  return result;
}

// A name that is not valid Unicode becomes one that matches nothing.
std::string to_name(nb::handle name, const char* role) {
  if (!nb::isinstance<nb::str>(name)) {
    throw nb::value_error(
        nb::str("the name of an {} must be a str, not {!r}").format(role, name).c_str());
  }
  return to_string(nb::steal<nb::bytes>(PyUnicode_AsEncodedString(name.ptr(), "utf-8", "replace")));
}

// For work that asks is_interrupted(). It raises what the signal's handler did.
template <class Work>
auto until_interrupted(Work work) {
  try {
    return without_gil(work);
  } catch (const Error&) {
    if (PyErr_Occurred() != nullptr) throw nb::python_error();
    throw;
  }
}

std::optional<double> to_timeout(nb::handle given) {
  if (given.is_none()) return std::nullopt;
  double seconds = 0;
  if (nb::try_cast(given, seconds)) return seconds;
  throw nb::value_error(
      nb::str("timeout must be a number of seconds, not {!r}").format(given).c_str());
}

// Any thread may raise it to stop the runs that watch it.
struct StopFlag {
  std::atomic<bool> is_raised = false;
};

void append_steps(nb::list list, const std::vector<debug::TimedStep>& steps) {
  for (const auto& [kernel, source_nodes, seconds] : steps) {
    nb::list nodes;
    for (const std::string& node : source_nodes) nodes.append(to_str(node));
    list.append(nb::make_tuple(to_str(kernel), nodes, seconds));
  }
}

Values borrow_inputs(Loans& loans, const nb::dict& feed) {
  Values inputs;
  for (const auto [name, given] : feed) {
    std::string checked = to_name(name, "input");
    inputs.add(std::move(checked), loans.input(name, given));
  }
  return inputs;
}

nb::list to_list(const Values& values) {
  nb::list list;
  for (const NamedValue& item : values) list.append(to_python(item.value));
  return list;
}

// Both dicts are the caller's private copies. `names` are those of the outputs. With a list for
// `profile`, each step is timed and appended to it.
nb::dict run(const Model& model, const nb::dict& feed, const nb::dict& out, const nb::tuple& names,
             nb::handle timeout, const StopFlag* stop, std::optional<nb::list> profile,
             std::optional<uintptr_t> stream) {
  Loans loans(stream, feed, out);
  const Values inputs = borrow_inputs(loans, feed);
  Values buffers;
  for (const auto [name, given] : out) {
    std::string checked = to_name(name, "output");
    buffers.add(std::move(checked), loans.output(name, given));
  }
  const RunOptions options{
      to_timeout(timeout),
      [stop] { return (stop != nullptr && stop->is_raised) || is_interrupted(); }, loans.stream()};
  std::vector<debug::TimedStep> steps;
  const Values outputs = until_interrupted([&] {
    return profile ? debug::run_timed(model, inputs, buffers, options, steps)
                   : model.run(inputs, buffers, options);
  });
  if (profile) append_steps(*profile, steps);
  nb::dict results;
  for (size_t index = 0; index < outputs.size(); ++index) {
    const nb::handle name = names[index];
    results[name] = out.contains(name) ? nb::object(out[name]) : to_python(outputs.at(index));
  }
  return results;
}

nb::list run_session(Session& session, const nb::dict& feed, nb::handle timeout,
                     std::optional<uintptr_t> stream) {
  Loans loans(stream, feed, nb::dict());
  const Values inputs = borrow_inputs(loans, feed);
  const RunOptions options{to_timeout(timeout), is_interrupted, loans.stream()};
  return to_list(until_interrupted([&] { return session.run(inputs, options); }));
}

nb::dict state_of(const Session& session) {
  nb::dict state;
  for (const auto& [name, value] : without_gil([&] { return session.state(); }))
    state[to_str(name)] = to_python(value);
  return state;
}

nb::list list_devices(bool check) {
  nb::list result;
  for (const Device& device : without_gil(check ? check_devices : devices)) {
    result.append(nb::make_tuple(device.target, device.number, to_str(device.name),
                                 device.memory_bytes, device.is_gpu, to_str(device.refusal)));
  }
  return result;
}

nb::list list_provider_gpus() {
  nb::list result;
  for (const auto& [target, number] : without_gil(debug::provider_gpus))
    result.append(nb::make_tuple(target, number));
  return result;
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

void bind_model(nb::module_& m) {
  nb::class_<Options>(m, "Options")
      .def(nb::init<>())
      .def_rw("target", &Options::target)
      .def_rw("device", &Options::device)
      .def_rw("threads", &Options::threads)
      .def_rw("memory_limit", &Options::memory_limit)
      .def_rw("max_isa", &Options::max_isa)
      .def_rw("precision", &Options::precision)
      .def_rw("input_shapes", &Options::input_shapes)
      .def_rw("inputs", &Options::inputs)
      .def_rw("outputs", &Options::outputs)
      .def_rw("signature", &Options::signature)
      .def_rw("custom_ops", &Options::custom_ops);

  nb::class_<StopFlag>(m, "StopFlag")
      .def(nb::init<>())
      .def_prop_rw(
          "is_raised", [](const StopFlag& flag) { return flag.is_raised.load(); },
          [](StopFlag& flag, bool is_raised) { flag.is_raised = is_raised; });

  nb::class_<Session>(m, "Session")
      .def("run", run_session, nb::arg(), nb::arg().none(), nb::arg().none())
      .def("state", state_of)
      .def("reset", &Session::reset);

  nb::class_<Model>(m, "Model")
      .def("inputs", [](const Model& model) { return describe(model.inputs()); })
      .def("outputs", [](const Model& model) { return describe(model.outputs()); })
      .def("compile_count", &Model::compile_count)
      .def("precision", &Model::precision)
      .def("run", run, nb::arg(), nb::arg(), nb::arg(), nb::arg().none(), nb::arg().none(),
           nb::arg().none(), nb::arg().none())
      .def("synchronize", [](const Model& model) { without_gil([&] { model.synchronize(); }); })
      .def("session", &Model::session)
      .def("with_inputs",
           [](const Model& model, const std::vector<std::string>& inputs) {
             return without_gil([&] { return debug::with_inputs(model, inputs); });
           })
      .def("save",
           [](const Model& model, const nb::bytes& path) {
             const std::string name = to_string(path);
             without_gil([&] { model.save(name); });
           })
      .def("to_bytes", [](const Model& model) {
        const std::vector<std::byte> bytes = without_gil([&] { return model.to_bytes(); });
        return nb::bytes(bytes.data(), bytes.size());
      });

  nb::class_<LoadOptions>(m, "LoadOptions")
      .def(nb::init<>())
      .def_rw("target", &LoadOptions::target)
      .def_rw("device", &LoadOptions::device)
      .def_rw("threads", &LoadOptions::threads)
      .def_rw("memory_limit", &LoadOptions::memory_limit)
      .def_rw("custom_ops", &LoadOptions::custom_ops);

  m.def("load_file", [](const nb::bytes& path, const LoadOptions& options) {
    const std::string name = to_string(path);
    return without_gil([&] { return load(name, options); });
  });
  m.def("load_bytes", [](nb::handle source, const LoadOptions& options) {
    const Buffer buffer(source);
    return without_gil([&] { return load(buffer.bytes(), options); });
  });
  m.def("devices", list_devices);
  m.def("provider_gpus", list_provider_gpus);
  m.def("refusal_of", [](const std::string& target, int number) {
    return to_str(without_gil([&] { return debug::refusal_of(target, number); }));
  });
  m.def("cuda_device_of", [](const std::string& target) {
    return without_gil([&] { return debug::cuda_device_of(target); });
  });
  m.def("compile_file", [](const nb::bytes& path, const Options& options) {
    const std::string name = to_string(path);
    return without_gil([&] { return compile(name, options); });
  });

  m.def("compile_bytes", [](nb::handle source, const Options& options) {
    const Buffer buffer(source);
    return without_gil([&] { return compile(buffer.bytes(), options); });
  });
}

// Samples are copied as they come, since a generator may fill one array again for each.
struct Samples {
  std::vector<Values> all;
};

void add_sample(Samples& samples, const nb::dict& feed) {
  Loans loans;
  Values sample;
  for (const auto& [name, value] : borrow_inputs(loans, feed)) sample.add(name, copy_of(value));
  samples.all.push_back(std::move(sample));
}

nb::object describe_quantization(const Model& model) {
  const std::optional<Quantization> report = quantization(model);
  if (!report) return nb::none();
  nb::list layers;
  for (const auto& [name, error, is_int8] : report->layers) {
    layers.append(nb::make_tuple(to_str(name), error, is_int8));
  }
  return nb::make_tuple(report->error, layers, to_str(report->note));
}

// Nothing stops a compilation, so the work has a thread of its own. After Ctrl-C, that is left to
// find at its next step that nobody waits for it.
Model quantize(const Model& model, const Samples& samples, QuantizeOptions options) {
  return until_interrupted([&] {
    const auto progress = std::make_shared<kiln::Progress>("calibrating");
    const std::weak_ptr watcher = progress;
    options.on_progress = [watcher](auto... step) {
      if (const auto shown = watcher.lock()) shown->update(step...);
    };
    options.should_stop = [watcher] { return watcher.expired(); };

    std::packaged_task<Model()> task([=] { return quantize_int8(model, samples.all, options); });
    std::future<Model> result = task.get_future();
    std::thread([guard = ExitGuard(), task = std::move(task)]() mutable {
      std::exchange(task, {})();  // which is thus destroyed before the guard
    }).detach();
    while (result.wait_for(std::chrono::milliseconds(100)) != std::future_status::ready) {
      if (is_interrupted()) throw Error("calibration was interrupted");
    }
    return result.get();
  });
}

void bind_quantization(nb::module_& m) {
  nb::class_<QuantizeOptions>(m, "QuantizeOptions")
      .def(nb::init<>())
      .def_rw("estimator", &QuantizeOptions::estimator)
      .def_rw("percentile", &QuantizeOptions::percentile)
      .def_rw("max_error", &QuantizeOptions::max_error)
      .def_rw("operators", &QuantizeOptions::operators);
  nb::class_<Samples>(m, "Samples").def(nb::init<>()).def("add", add_sample);

  m.def("quantization", describe_quantization);
  m.def("quantize_int8", quantize);
}

}  // namespace
}  // namespace graphkiln

NB_MODULE(_core, m) {
  // A daemon thread may rightly hold a model when the interpreter exits.
  nanobind::set_leak_warnings(false);
  m.attr("version") = graphkiln::version();
  graphkiln::register_exit_handlers();
  graphkiln::bind_error(m);
  graphkiln::bind_arrays(m);
  graphkiln::bind_model(m);
  graphkiln::bind_graph(m);
  graphkiln::bind_description(m);
  graphkiln::bind_quantization(m);
}
