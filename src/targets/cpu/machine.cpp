#include "targets/cpu/machine.h"

#include <llvm/ADT/StringMap.h>
#include <llvm/TargetParser/Host.h>
#include <unistd.h>

#include <algorithm>
#include <vector>

#include "base/format.h"

namespace kiln::cpu {
namespace {

std::string spell_features(const llvm::StringMap<bool>& features) {
  std::vector<std::string> flags;
  for (const auto& entry : features) {
    flags.push_back((entry.getValue() ? "+" : "-") + entry.getKey().str());
  }
  std::sort(flags.begin(), flags.end());
  return join(flags, [](const std::string& flag) { return flag; }, ",");
}

Machine detect() {
  const llvm::StringMap<bool> features = llvm::sys::getHostCPUFeatures();
  Machine machine{llvm::sys::getProcessTriple(), llvm::sys::getHostCPUName().str(),
                  spell_features(features)};
  if (features.lookup("avx")) machine.vector_bytes = 32;
  if (features.lookup("avx512f")) machine.vector_bytes = 64;
  if (features.lookup("avx512f") || features.lookup("neon")) machine.vector_registers = 32;
  // glibc answers 0 where the processor does not tell.
  if (const long bytes = sysconf(_SC_LEVEL1_DCACHE_SIZE); bytes > 0) machine.l1_bytes = bytes;
  if (const long bytes = sysconf(_SC_LEVEL2_CACHE_SIZE); bytes > 0) machine.l2_bytes = bytes;
  return machine;
}

}  // namespace

const Machine& host_machine() {
  static const Machine machine = detect();
  return machine;
}

}  // namespace kiln::cpu
