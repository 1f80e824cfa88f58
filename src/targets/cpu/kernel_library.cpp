#include "targets/cpu/kernel_library.h"

#include <cstring>

#include "base/digest.h"
#include "base/error.h"
#include "ir/dim_codec.h"

namespace kiln::cpu {
namespace {

std::string digest_of(const Machine& machine) {
  // This stops compiling when a member is added, so that none is left out of the key.
  const auto& [triple, cpu, features, vector_bytes, registers, l1, l2, bytes, bf16, i16] = machine;
  return Digest()
      .add(format("{} {} {} {} {} {} {} {} {} {}", triple, cpu, features, vector_bytes, registers,
                  l1, l2, bytes ? name(*bytes) : "", bf16, i16))
      .bytes();
}

}  // namespace

KernelLibrary::KernelLibrary(const Options& options, Jit& jit)
    : options_(options), jit_(jit), machine_(digest_of(options.machine)) {}

std::optional<KernelCall> KernelLibrary::call(const KernelKey& key,
                                              const MakeEmitter& make_emitter) {
  const std::string digest = Digest().add(machine_).add(key.text()).bytes();
  const Entry* entry = find(digest, key);
  if (entry == nullptr) {
    entry = &(entries_[digest] = emit(key, make_emitter));
    emitted_.push_back(digest);
  } else if (options_.checks_keys && *entry != emit(key, make_emitter)) {
    fail("internal error: two kernels have the key {}", key.text());
  }
  const std::optional<int> function = entry->code.empty() ? std::nullopt : jit_.find(entry->code);
  if (!function) return std::nullopt;

  Launch launch;
  auto dim = entry->dims.begin();
  for (const int64_t buffer : entry->buffers)
    launch.arguments.push_back(key.real_argument(buffer, *dim++));
  for (Dim* cost : {&launch.items, &launch.scratch_bytes, &launch.instructions, &launch.flops})
    *cost = *dim++;
  return KernelCall{std::move(launch), *function};
}

const KernelLibrary::Entry* KernelLibrary::find(const std::string& digest, const KernelKey& key) {
  if (const auto known = entries_.find(digest); known != entries_.end()) return &known->second;
  const std::optional<std::string> bytes =
      options_.kernels != nullptr ? options_.kernels->find(digest) : std::nullopt;
  if (!bytes) return nullptr;
  Entry entry = decode(*bytes, key);
  if (!entry.code.empty() && !jit_.find(entry.code)) return nullptr;  // It has left the cache.
  return &(entries_[digest] = std::move(entry));
}

KernelLibrary::Entry KernelLibrary::emit(const KernelKey& key, const MakeEmitter& make_emitter) {
  Kernel kernel(options_.machine, key.stand_ins());
  drive(kernel, make_emitter(kernel));
  const Launch& launch = kernel.launch();
  if (launch.items == 0) return {};
  Entry entry{jit_.symbol_name(jit_.add(kernel))};
  for (const auto& [buffer, value] : launch.arguments) {
    entry.buffers.push_back(key.number_of(buffer.get()));
    entry.dims.push_back(value);
  }
  entry.dims.insert(entry.dims.end(),
                    {launch.items, launch.scratch_bytes, launch.instructions, launch.flops});
  return entry;
}

void KernelLibrary::keep_launches() const {
  if (options_.kernels == nullptr) return;
  for (const std::string& digest : emitted_)
    options_.kernels->keep(digest, encode(entries_.at(digest)));
}

// The symbol on a line, and then words: the number of arguments, their buffers, and the sizes.
std::string KernelLibrary::encode(const Entry& entry) {
  Sizes words{std::ssize(entry.buffers)};
  for (const Sizes& part : {entry.buffers, encode_dims(entry.dims)})
    words.insert(words.end(), part.begin(), part.end());
  return entry.code + '\n' +
         std::string(reinterpret_cast<const char*>(words.data()), words.size() * sizeof words[0]);
}

KernelLibrary::Entry KernelLibrary::decode(std::string_view bytes, const KernelKey& key) {
  Entry entry{std::string(bytes.substr(0, bytes.find('\n')))};
  bytes.remove_prefix(entry.code.size() + 1);
  Sizes words(bytes.size() / sizeof(int64_t));
  std::memcpy(words.data(), bytes.data(), words.size() * sizeof words[0]);
  entry.buffers.assign(words.begin() + 1, words.begin() + 1 + words[0]);
  entry.dims = decode_dims(std::span(words).subspan(1 + words[0]), key.symbols());
  return entry;
}

}  // namespace kiln::cpu
