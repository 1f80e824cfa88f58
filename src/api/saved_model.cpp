#include "driver/saved_model.h"

#include <protozero/pbf_writer.hpp>

#include "api/boundary.h"
#include "api/graph_access.h"
#include "base/atomic_file.h"
#include "import/common/message.h"

namespace graphkiln {
namespace {

namespace driver = kiln::driver;

// The fields of the options, of which the numbers can never change.
enum : uint8_t {
  kTarget = 1,
  kDevice = 2,
  kThreads = 3,
  kPrecision = 4,
  kInputShape = 5,
  kInput = 6,
  kOutput = 7,
  kMaxIsa = 8,
  kSignature = 9,
  kMemoryLimit = 10,
  kCustomOp = 11,
};
enum : uint8_t { kName = 1, kFixedSize = 2, kNamedSize = 3 };  // of an input's shape
enum : uint8_t { kDomain = 1, kType = 2 };                     // of a custom operator

void encode_shape(protozero::pbf_writer message, const std::string& name,
                  const std::vector<Dim>& shape) {
  message.add_string(kName, name);
  for (const Dim& size : shape) {
    if (const auto* number = std::get_if<int64_t>(&size)) {
      message.add_int64(kFixedSize, *number);
    } else {
      message.add_string(kNamedSize, std::get<std::string>(size));
    }
  }
}

std::pair<std::string, std::vector<Dim>> decode_shape(std::string_view bytes) {
  std::pair<std::string, std::vector<Dim>> input;
  for (kiln::Message m(bytes); m.next();) {
    switch (m.field()) {
      case kName: input.first = m.bytes(); break;
      case kFixedSize: input.second.emplace_back(m.number()); break;
      case kNamedSize: input.second.emplace_back(std::string(m.bytes())); break;
      default: driver::refuse_newer_field(m.field(), "an input's shape");
    }
  }
  return input;
}

std::pair<std::string, std::string> decode_custom_op(std::string_view bytes) {
  std::pair<std::string, std::string> key;
  for (kiln::Message m(bytes); m.next();) {
    switch (m.field()) {
      case kDomain: key.first = m.bytes(); break;
      case kType: key.second = m.bytes(); break;
      default: driver::refuse_newer_field(m.field(), "a custom operator");
    }
  }
  return key;
}

std::string encode(const Options& options) {
  // This stops compiling when an option is added, so that none is left out of the file.
  const auto& [target, threads, precision, shapes, inputs, outputs, max_isa, signature, device,
               memory_limit, custom_ops] = options;
  std::string bytes;
  protozero::pbf_writer message(bytes);
  message.add_string(kTarget, target);
  if (device) message.add_int64(kDevice, *device);
  if (threads) message.add_int64(kThreads, *threads);
  message.add_string(kPrecision, precision);
  for (const auto& [name, shape] : shapes) encode_shape({message, kInputShape}, name, shape);
  for (const std::string& name : inputs) message.add_string(kInput, name);
  for (const std::string& name : outputs) message.add_string(kOutput, name);
  if (max_isa) message.add_string(kMaxIsa, *max_isa);
  if (!signature.empty()) message.add_string(kSignature, signature);
  if (memory_limit) message.add_int64(kMemoryLimit, *memory_limit);
  for (const auto& [key, op] : to_internal(custom_ops)) {
    protozero::pbf_writer entry(message, kCustomOp);
    entry.add_string(kDomain, key.first);
    entry.add_string(kType, key.second);
  }
  return bytes;
}

// `named` gets the names of the custom operators, without their definitions.
Options decode(std::string_view bytes, kiln::onnx::CustomOperators& named) {
  Options options;
  for (kiln::Message m(bytes); m.next();) {
    switch (m.field()) {
      case kTarget: options.target = m.bytes(); break;
      case kDevice: options.device = static_cast<int>(m.number()); break;
      case kThreads: options.threads = static_cast<int>(m.number()); break;
      case kPrecision: options.precision = m.bytes(); break;
      case kInputShape: options.input_shapes.insert(decode_shape(m.bytes())); break;
      case kInput: options.inputs.emplace_back(m.bytes()); break;
      case kOutput: options.outputs.emplace_back(m.bytes()); break;
      case kMaxIsa: options.max_isa = m.bytes(); break;
      case kSignature: options.signature = m.bytes(); break;
      case kMemoryLimit: options.memory_limit = m.number(); break;
      case kCustomOp: named.emplace(decode_custom_op(m.bytes()), nullptr); break;
      default: driver::refuse_newer_field(m.field(), "the options");
    }
  }
  return options;
}

Options overridden(Options options, const LoadOptions& changes) {
  if (changes.target && changes.target != options.target) {
    options.target = *changes.target;
    options.device.reset();
  }
  if (changes.device) options.device = changes.device;
  if (changes.threads) options.threads = changes.threads;
  if (changes.memory_limit) options.memory_limit = changes.memory_limit;
  options.custom_ops = changes.custom_ops;
  return options;
}

driver::SavedModel to_save(const driver::Model& model, const Options& options) {
  return {encode(options), model.files()->contents(), model.options().calibration, model.kernels()};
}

Model load_bytes(const std::string& label, const kiln::Bytes& bytes, const LoadOptions& changes) {
  try {
    driver::SavedModel saved = driver::read_saved_model(bytes);
    kiln::onnx::CustomOperators named;
    Options options = overridden(decode(saved.options, named), changes);
    // Any other would change the model.
    std::erase_if(options.custom_ops,
                  [&](const CustomOp& op) { return !named.contains(key_of(op)); });
    driver::Options checked = to_internal(options);
    checked.custom_operators.merge(named);
    checked.calibration = std::move(saved.calibration);
    checked.kernels = std::make_shared<kiln::KernelCache>(std::move(saved.kernels));
    const auto files = std::make_shared<kiln::ModelFiles>(std::move(saved.files));
    return detail::Access::wrap(label, files, options, std::move(checked));
  } catch (const protozero::exception&) {
    kiln::fail("the file is damaged: its manifest cannot be read; save it again");
  }
}

}  // namespace

void Model::save(const std::string& path) const {
  guarded(path, [&] {
    const driver::SavedModel saved = to_save(impl_->model, impl_->options);
    kiln::AtomicFile file(path, kiln::AtomicFile::Kind::Lasting);
    driver::write_saved_model(saved, [&](std::string_view bytes) { file.append(bytes); });
    file.commit();
  });
}

std::vector<std::byte> Model::to_bytes() const {
  return guarded(impl_->label, [&] {
    std::vector<std::byte> all;
    driver::write_saved_model(to_save(impl_->model, impl_->options), [&](std::string_view text) {
      const auto bytes = std::as_bytes(std::span(text));
      all.insert(all.end(), bytes.begin(), bytes.end());
    });
    return all;
  });
}

Model load(const std::string& path, const LoadOptions& options) {
  return guarded(path, [&] { return load_bytes(path, kiln::Bytes::open(path), options); });
}

Model load(std::span<const std::byte> bytes, const LoadOptions& options) {
  const std::string label = "<bytes>";
  const std::string_view text(reinterpret_cast<const char*>(bytes.data()), bytes.size());
  return guarded(label, [&] { return load_bytes(label, kiln::Bytes::borrowing(text), options); });
}

}  // namespace graphkiln
