#include "api/boundary.h"

#include <algorithm>
#include <new>

#include "api/graph_access.h"
#include "runtime/quotas.h"
#include "runtime/thread_pool.h"

namespace graphkiln {
namespace {

using kiln::Content;
using kiln::fail;
using kiln::driver::TargetKind;
using DeclaredSize = kiln::Guards::DeclaredSize;

constexpr int kMaxThreads = 1024;

TargetKind parse_target(const std::string& target) {
  if (target == "cpu") return TargetKind::Cpu;
  if (target == "ref") return TargetKind::Ref;
  if (target == "opencl") return TargetKind::OpenCl;
  if (target == "cuda") return TargetKind::Cuda;
  if (target == "gpu") return TargetKind::Gpu;
  fail(R"(there is no target "{}"; use "cpu", "gpu", "cuda", "opencl" or "ref")", target);
}

std::optional<int> parse_device(const Options& options) {
  if (options.device && (options.target == "cpu" || options.target == "ref")) {
    fail(R"(target "{}" has no devices to choose from; use "gpu", or give no device)",
         options.target);
  }
  return options.device;
}

int parse_threads(std::optional<int> threads) {
  if (!threads) return kiln::default_threads();
  if (*threads < 1 || *threads > kMaxThreads) {
    fail("threads must be from 1 to {}, not {}", kMaxThreads, *threads);
  }
  return *threads;
}

kiln::cpu::InstructionSet parse_isa(const std::optional<std::string>& isa) {
  using kiln::cpu::InstructionSet;
  if (!isa || isa == "avx512") return InstructionSet::Avx512;
  if (isa == "avx2") return InstructionSet::Avx2;
  if (isa == "sse4") return InstructionSet::Sse4;
  fail(R"(there is no instruction set "{}"; use "sse4", "avx2" or "avx512")", *isa);
}

kiln::DType parse_precision(const std::string& precision) {
  if (precision == "f32") return kiln::DType::F32;
  if (precision == "bf16") return kiln::DType::BF16;
  if (precision == "f16") return kiln::DType::F16;
  fail(R"(there is no precision "{}"; use "f32", "bf16" or "f16")", precision);
}

void append_tensors(const Tensor& tensor, kiln::Tensors& tensors) {
  tensors.push_back(detail::Access::unwrap(tensor));
  if (const auto& pool = detail::Access::pool(tensor)) tensors.push_back(*pool);
}

// The types in a Python dict are what they happen to be, and an empty one has none.
Value fit_map(const kiln::Port& input, const Value& map) {
  const kiln::Tensor& given = detail::Access::unwrap(map.map_values());
  const kiln::DType dtype = input.dtype.value();
  const bool converts = is_float(dtype) || given.count() == 0;
  const bool needs_strings = given.count() == 0 && input.content == Content::MapFromStrings;
  return Value::map(needs_strings ? Tensor::from_strings({0}, {}) : map.map_keys(),
                    converts ? detail::Access::wrap(kiln::Tensor::from_doubles(dtype, given.sizes(),
                                                                               given.doubles()))
                             : map.map_values());
}

void add_input(const kiln::Port& input, const Value& value, kiln::Flattened<kiln::Tensor>& flat) {
  kiln::Tensors tensors;
  Content content = Content::Numbers;
  if (value.is_tensor()) {
    append_tensors(value.tensor(), tensors);
    if (value.tensor().dtype() == DType::String) content = Content::Strings;
  } else if (value.is_map()) {
    const Value map = fit_map(input, value);
    append_tensors(map.map_values(), tensors);
    append_tensors(map.map_keys(), tensors);
    content = map.map_keys().dtype() == DType::String ? Content::MapFromStrings
                                                      : Content::MapFromIntegers;
  } else if (value.is_sequence()) {
    for (const Tensor& tensor : value.tensors()) {
      if (tensor.dtype() == DType::String)
        fail("input \"{}\": a sequence cannot hold tensors of strings", input.name);
      append_tensors(tensor, tensors);
    }
  }
  flat.add(tensors, value.is_sequence(), content);
}

Value to_value(const kiln::Structure& structure, std::span<const kiln::Tensor> tensors) {
  const auto wrap = [](const kiln::Tensor& tensor) { return detail::Access::wrap(tensor); };
  const auto strings = [&](size_t at) {
    return detail::Access::wrap_strings(tensors[at], tensors[at + 1]);
  };
  switch (structure.content) {
    case Content::Strings: return strings(0);
    case Content::MapFromIntegers: return Value::map(wrap(tensors[1]), wrap(tensors[0]));
    case Content::MapFromStrings: return Value::map(strings(1), wrap(tensors[0]));
    case Content::Numbers: break;
  }
  if (structure.is_none()) return Value::none();
  if (!structure.is_sequence) return wrap(tensors[0]);
  std::vector<Tensor> elements;
  for (const kiln::Tensor& tensor : tensors) elements.push_back(wrap(tensor));
  return Value::sequence(std::move(elements));
}

}  // namespace

Error::~Error() = default;

void rethrow_as_error(std::string_view label) {
  label = label.substr(0, label.find('\0'));  // which would end the message
  try {
    throw;
  } catch (const kiln::Error& error) {
    throw Error(kiln::format("{}: {}", label, error.what()));
  } catch (const kiln::ResourceError& error) {
    throw Error(kiln::format("{}: {}", label, error.what()));
  } catch (const Error&) {
    throw;
  } catch (const std::bad_alloc&) {
    throw Error(kiln::format("{}: out of memory", label));
  } catch (const std::exception& error) {
    throw Error(kiln::format("{}: internal error: {}", label, error.what()));
  }
}

DeclaredSize to_size(const Dim& dim) {
  if (const auto* number = std::get_if<int64_t>(&dim)) return {.number = *number};
  return {.name = std::get<std::string>(dim)};
}

std::shared_ptr<kiln::MemoryBudget> new_budget(const Options& options) {
  const int64_t limit = options.memory_limit ? *options.memory_limit : kiln::available_memory();
  if (limit < 1) fail("memory_limit must be a number of bytes above 0, not {}", limit);
  return std::make_shared<kiln::MemoryBudget>(limit);
}

kiln::driver::Options to_internal(const Options& options) {
  kiln::driver::Options result{.target = parse_target(options.target),
                               .device = parse_device(options),
                               .precision = parse_precision(options.precision),
                               .threads = parse_threads(options.threads),
                               .instruction_set = parse_isa(options.max_isa),
                               .cut = {options.inputs, options.outputs, options.signature},
                               .custom_operators = to_internal(options.custom_ops)};
  for (const auto& [input, shape] : options.input_shapes) {
    std::ranges::transform(shape, std::back_inserter(result.input_shapes[input]), to_size);
  }
  return result;
}

std::vector<Port> to_public(const kiln::driver::Ports& ports) {
  std::vector<Port> result;
  for (const kiln::Port& port : ports) {
    Port& made = result.emplace_back(
        Port{.name = port.name, .is_sequence = port.is_sequence, .is_optional = port.is_optional});
    if (port.dtype) made.dtype = to_public(*port.dtype);
    if (port.content == Content::Strings) made.dtype = DType::String;
    if (port.content == Content::MapFromIntegers) made.key_dtype = DType::I64;
    if (port.content == Content::MapFromStrings) made.key_dtype = DType::String;
    if (const auto& q = port.quantization) made.quantization = {q->scale, q->zero_point};
    if (!port.shape) continue;
    std::vector<Dim>& shape = made.shape.emplace();
    for (const DeclaredSize& size : *port.shape) {
      shape.push_back(size.number ? Dim(*size.number) : Dim(size.name));
    }
  }
  return result;
}

kiln::Flattened<kiln::Tensor> in_order(const kiln::driver::Ports& inputs, const Values& values,
                                       const std::function<bool(size_t)>& may_lack) {
  std::vector<const Value*> given(inputs.size());
  for (const auto& [input, value] : values) {
    const size_t index = kiln::driver::find_input(inputs, input);
    if (given[index] != nullptr) fail("input \"{}\" is given twice", input);
    given[index] = &value;
  }
  kiln::Flattened<kiln::Tensor> flat;
  for (size_t index = 0; index < inputs.size(); ++index) {
    if (given[index] != nullptr) {
      add_input(inputs[index], *given[index], flat);
    } else if (inputs[index].is_optional || (may_lack && may_lack(index))) {
      flat.add({}, /*is_sequence=*/false);
    } else {
      fail("input \"{}\" ({}) is missing; the model takes {}", inputs[index].name,
           kiln::driver::type_text(inputs[index]), kiln::driver::quoted_names(inputs));
    }
  }
  return flat;
}

Values named(const std::vector<Port>& outputs, const kiln::Flattened<kiln::Tensor>& results) {
  Values values;
  results.for_each(
      [&](size_t index, const kiln::Structure& structure, std::span<const kiln::Tensor> tensors) {
        values.add(outputs[index].name, to_value(structure, tensors));
      });
  return values;
}

std::optional<kiln::gpu::DeviceId> device_of(const Tensor& tensor) {
  const kiln::Tensor& x = detail::Access::unwrap(tensor);
  return x.is_on_device() ? std::optional(kiln::gpu::block_of(x).device) : std::nullopt;
}

kiln::driver::Location location_of(const Values& inputs, const Values& out,
                                   std::optional<void*> stream) {
  using kiln::driver::to_string;
  kiln::driver::Location location{.stream = stream};
  const NamedValue* first = nullptr;
  const auto add = [&](const NamedValue& array, std::string_view role) {
    const auto visit = [&](const Tensor& tensor) {
      if (first == nullptr) {
        first = &array;
        location.device = device_of(tensor);
      }
      if (device_of(tensor) == location.device) return;
      fail(R"("{}" is on {}, but {} "{}" is on {}; put all arrays of a run in one place)",
           first->name, to_string(location.device), role, array.name, to_string(device_of(tensor)));
    };
    if (array.value.is_tensor()) visit(array.value.tensor());
    if (array.value.is_map()) visit(array.value.map_values());
    if (array.value.is_sequence()) std::ranges::for_each(array.value.tensors(), visit);
  };
  for (const NamedValue& input : inputs) add(input, "input");
  for (const NamedValue& buffer : out) add(buffer, "the buffer for output");
  if (stream && first != nullptr && !location.device)
    fail(R"(a run on a stream takes CUDA arrays, but "{}" is on the host)", first->name);
  return location;
}

}  // namespace graphkiln
