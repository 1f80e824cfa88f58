#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "base/dtype.h"

namespace kiln::cpu {

// The processor that code is generated for.
struct Machine {
  std::string triple;  // these three as LLVM spells them
  std::string cpu;
  std::string features;

  int vector_bytes = 16;
  int vector_registers = 16;
  int64_t l1_bytes = int64_t{32} << 10;  // the data caches of one core
  int64_t l2_bytes = int64_t{512} << 10;
  // The type of byte, if any, of which one instruction adds four products with i8 to each lane.
  std::optional<DType> byte_products;
  // Whether large f32 products round their operands to bf16. It needs has_bf16().
  bool multiplies_in_bf16 = false;
  // Whether they may scale them to i16, where that is quicker, and take a rough SiLU.
  bool multiplies_in_i16 = false;

  bool has(std::string_view feature) const;
  bool has_bf16() const { return has("avx512bf16") || has("bf16"); }
  bool has_i16_pairs() const { return has("sse2"); }  // NEON multiplies i16 no faster than f32
  // Fused expressions give all their values the lanes of f32, whatever their types.
  int lanes() const { return vector_bytes / 4; }
  // Registers that one such value of `dtype` takes.
  static int registers_for(DType dtype) { return size_of(dtype) == 8 ? 2 : 1; }
};

// The widest x86 vector instructions that code may use. Other processors have only one kind.
enum class InstructionSet : uint8_t { Sse4, Avx2, Avx512 };

Machine host_machine(InstructionSet most = InstructionSet::Avx512);

}  // namespace kiln::cpu
