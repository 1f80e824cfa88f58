#include "targets/cpu/machine.h"

#include <llvm/ADT/StringMap.h>
#include <llvm/TargetParser/Host.h>
#include <sys/auxv.h>
#include <unistd.h>

#include <algorithm>
#include <array>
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

bool is_beyond(llvm::StringRef feature, InstructionSet most) {
  const bool is_avx512 = feature.starts_with("avx512") || feature.starts_with("avx10") ||
                         feature.starts_with("amx") || feature == "evex512";
  if (is_avx512) return most < InstructionSet::Avx512;
  // Asking for any of these would bring AVX back with it.
  constexpr std::array<llvm::StringRef, 9> kNeedAvx{"f16c", "fma",  "fma4",       "sha512", "sm3",
                                                    "sm4",  "vaes", "vpclmulqdq", "xop"};
  return most < InstructionSet::Avx2 &&
         (feature.starts_with("avx") || std::ranges::count(kNeedAvx, feature) > 0);
}

}  // namespace

bool Machine::has(std::string_view feature) const {
  return (features + ",").find(format("+{},", feature)) != std::string::npos;
}

Machine host_machine(InstructionSet most) {
  llvm::StringMap<bool> features = llvm::sys::getHostCPUFeatures();
#ifdef __aarch64__
  constexpr uint64_t kHwcap2Bf16 = 1 << 14;  // which glibc 2.28 does not name
  features["dotprod"] = (getauxval(AT_HWCAP) & HWCAP_ASIMDDP) != 0;  // which LLVM does not look for
  features["bf16"] = (getauxval(AT_HWCAP2) & kHwcap2Bf16) != 0;      // nor for this
#endif
  for (auto& entry : features) entry.getValue() &= !is_beyond(entry.getKey(), most);
  Machine machine{llvm::sys::getProcessTriple(), llvm::sys::getHostCPUName().str(),
                  spell_features(features)};
  if (features.lookup("avx")) machine.vector_bytes = 32;
  if (features.lookup("avx512f")) machine.vector_bytes = 64;
  if (features.lookup("avx512f") || features.lookup("neon")) machine.vector_registers = 32;
  if (features.lookup("avxvnni") || features.lookup("avx512vnni"))
    machine.byte_products = DType::U8;
  if (features.lookup("dotprod")) machine.byte_products = DType::I8;
  // glibc answers 0 where the processor does not tell.
  if (const long bytes = sysconf(_SC_LEVEL1_DCACHE_SIZE); bytes > 0) machine.l1_bytes = bytes;
  if (const long bytes = sysconf(_SC_LEVEL2_CACHE_SIZE); bytes > 0) machine.l2_bytes = bytes;
  return machine;
}

}  // namespace kiln::cpu
