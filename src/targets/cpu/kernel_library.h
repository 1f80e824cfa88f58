#pragma once

#include <unordered_map>

#include "targets/common/program.h"
#include "targets/cpu/code/jit.h"
#include "targets/cpu/kernel_key.h"
#include "targets/cpu/kernels/emitter.h"
#include "targets/cpu/options.h"

namespace kiln::cpu {

// The kernels of one plan, by key. The kernel cache holds a launch for each key, and that names its
// code, so a kernel that is found costs no emitting. Keys that differ may still share their code.
//
// With Options::checks_keys it emits every kernel, and fails if its key stood for another.
class KernelLibrary {
 public:
  using MakeEmitter = std::function<AnyEmitter(Kernel&)>;

  KernelLibrary(const Options& options, Jit& jit);

  // Nothing, if the kernel has no work at any size.
  std::optional<KernelCall> call(const KernelKey& key, const MakeEmitter& make_emitter);

  void keep_launches() const;  // puts those that were emitted in the cache
  int64_t emitted_count() const { return std::ssize(emitted_); }

 private:
  // A launch on a key's stand-ins.
  struct Entry {
    std::string code;  // its symbol, or empty
    Sizes buffers;     // the number of each argument's
    Shape dims;        // each argument's value, and then the launch's four costs

    friend bool operator==(const Entry&, const Entry&) = default;
  };

  static std::string encode(const Entry& entry);
  static Entry decode(std::string_view bytes, const KernelKey& key);

  const Entry* find(const std::string& digest, const KernelKey& key);
  Entry emit(const KernelKey& key, const MakeEmitter& make_emitter);

  const Options& options_;
  Jit& jit_;
  std::string machine_;
  std::unordered_map<std::string, Entry> entries_;  // by the digest of the machine and the key
  std::vector<std::string> emitted_;
};

}  // namespace kiln::cpu
