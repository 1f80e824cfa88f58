#include "targets/cpu/code/narrow.h"

#include <llvm/Analysis/VectorUtils.h>

#include <array>

#include "base/error.h"
#include "targets/cpu/code/formats.h"
#include "targets/cpu/code/state.h"

namespace kiln::cpu {
namespace {

// One width of an instruction, and the feature that brings it. Lists start with the widest.
struct Form {
  const char* feature;
  int bytes;
  const char* intrinsic;
};

constexpr std::array kMultiplyPairs{Form{"avx512bw", 64, "llvm.x86.avx512.pmaddw.d.512"},
                                    Form{"avx2", 32, "llvm.x86.avx2.pmadd.wd"},
                                    Form{"sse2", 16, "llvm.x86.sse2.pmadd.wd"}};
constexpr std::array kMultiplyBytePairs{Form{"avx512bw", 64, "llvm.x86.avx512.pmaddubs.w.512"},
                                        Form{"avx2", 32, "llvm.x86.avx2.pmadd.ub.sw"},
                                        Form{"ssse3", 16, "llvm.x86.ssse3.pmadd.ub.sw.128"}};
constexpr std::array kAddPairs{Form{"avx512vnni", 64, "llvm.x86.avx512.vpdpwssd.512"},
                               Form{"avxvnni", 32, "llvm.x86.avx512.vpdpwssd.256"}};
constexpr std::array kAddMixedQuads{Form{"avx512vnni", 64, "llvm.x86.avx512.vpdpbusd.512"},
                                    Form{"avxvnni", 32, "llvm.x86.avx512.vpdpbusd.256"}};
constexpr std::array kAddSignedQuads{Form{"dotprod", 16, "llvm.aarch64.neon.sdot.v4i32.v16i8"}};
constexpr std::array kAddBf16Pairs{Form{"avx512bf16", 64, "llvm.x86.avx512bf16.dpbf16ps.512"},
                                   Form{"bf16", 16, "llvm.aarch64.neon.bfdot.v4f32.v8bf16"}};
constexpr std::array kShuffle{Form{"avx512bw", 64, "llvm.x86.avx512.pshuf.b.512"},
                              Form{"avx2", 32, "llvm.x86.avx2.pshuf.b"},
                              Form{"ssse3", 16, "llvm.x86.ssse3.pshuf.b.128"}};
constexpr std::array kNeonShuffle{Form{"neon", 16, "llvm.aarch64.neon.tbl1.v16i8"}};
constexpr std::array kPermute{Form{"avx512f", 64, "llvm.x86.avx512.permvar.sf.512"},
                              Form{"avx2", 32, "llvm.x86.avx2.permps"}};

int bytes_of(Val x) { return x.lanes() * static_cast<int>(size_of(x.dtype())); }

// Elsewhere a bf16 is its bits, but the instructions that compute with it need LLVM's own type.
llvm::Type* bf16_type(Val x) {
  return x.raw()->getType()->getWithNewType(x.code().state().builder.getBFloatTy());
}

llvm::Value* as_argument(Val x) {
  if (x.dtype() != DType::BF16) return x.raw();
  return x.code().state().builder.CreateBitCast(x.raw(), bf16_type(x));
}

// Applies the widest form that the machine has, if any, to each piece of equally long operands.
std::optional<Val> call(const Machine& machine, std::span<const Form> forms, DType result,
                        const std::vector<Val>& operands) {
  const int bytes = bytes_of(operands[0]);
  const auto form = std::ranges::find_if(
      forms, [&](const Form& f) { return bytes % f.bytes == 0 && machine.has(f.feature); });
  if (form == forms.end()) return std::nullopt;
  Code::State& state = operands[0].code().state();
  std::vector<Val> pieces;
  for (int first = 0; first < bytes; first += form->bytes) {
    llvm::SmallVector<llvm::Value*, 3> arguments;
    llvm::SmallVector<llvm::Type*, 3> types;
    for (const Val x : operands) {
      const auto each = static_cast<int>(size_of(x.dtype()));
      arguments.push_back(
          as_argument(form->bytes == bytes ? x : part(x, first / each, form->bytes / each)));
      types.push_back(arguments.back()->getType());
    }
    llvm::Type* type = state.type(result, form->bytes / static_cast<int>(size_of(result)));
    const llvm::FunctionCallee function = state.module.getOrInsertFunction(
        form->intrinsic, llvm::FunctionType::get(type, types, false));
    pieces.emplace_back(operands[0].code(), state.builder.CreateCall(function, arguments), result);
  }
  return joined(pieces);
}

Val portable_dot_product(Val sums, Val left, Val right) {
  if (left.dtype() == DType::BF16) fail("internal error: this processor cannot multiply in bf16");
  const Val products = convert(left, sums.dtype()) * convert(right, sums.dtype());
  const int group = products.lanes() / sums.lanes();
  Val total = 0;
  for (int i = 0; i < group; ++i) {
    const auto order = llvm::createStrideMask(i, group, sums.lanes());
    total = total + shuffled(products, {order.begin(), order.end()});
  }
  return sums + total;
}

std::optional<Val> native_dot_product(const Machine& machine, Val sums, Val left, Val right) {
  const DType word = sums.dtype();
  if (left.dtype() == DType::BF16) return call(machine, kAddBf16Pairs, word, {sums, left, right});
  if (left.dtype() == DType::I8) return call(machine, kAddSignedQuads, word, {sums, left, right});
  const std::vector<Val> words{sums, regrouped(left, word), regrouped(right, word)};
  if (left.dtype() == DType::U8) return call(machine, kAddMixedQuads, word, words);
  if (const std::optional<Val> total = call(machine, kAddPairs, word, words)) return total;
  const std::optional<Val> products = call(machine, kMultiplyPairs, word, {left, right});
  return products ? std::optional(sums + *products) : std::nullopt;
}

}  // namespace

Val regrouped(Val x, DType to) {
  Code::State& state = x.code().state();
  llvm::Type* type = state.type(to, bytes_of(x) / static_cast<int>(size_of(to)));
  return {x.code(), state.builder.CreateBitCast(x.raw(), type), to};
}

Val dot_product(const Machine& machine, Val sums, Val left, Val right) {
  const std::optional<Val> total = native_dot_product(machine, sums, left, right);
  if (total) return *total;
  if (size_of(left.dtype()) > 1) return portable_dot_product(sums, left, right);
  // Four bytes are two pairs.
  const auto widened = [](Val bytes, int shift) {
    const Val halves = regrouped(bytes, is_signed(bytes.dtype()) ? DType::I16 : DType::U16);
    return reinterpret(halves << shift >> 8, DType::I16);
  };
  for (const int shift : {0, 8})
    sums = dot_product(machine, sums, widened(left, shift), widened(right, shift));
  return sums;
}

Val byte_pair_products(const Machine& machine, Val left, Val right) {
  if (const auto pairs = call(machine, kMultiplyBytePairs, DType::I16, {left, right}))
    return *pairs;
  const Val a = regrouped(left, DType::U16);
  const Val b = regrouped(right, DType::I16);
  return reinterpret(a & 255, DType::I16) * (b << 8 >> 8) +
         reinterpret(a >> 8, DType::I16) * (b >> 8);
}

Val to_f32(const Machine& machine, Val x) {
  if (x.dtype() != DType::F16 || !(machine.has("f16c") || machine.has("neon"))) return widen(x);
  llvm::IRBuilder<>& ir = x.code().state().builder;
  llvm::Value* half = ir.CreateBitCast(x.raw(), x.raw()->getType()->getWithNewType(ir.getHalfTy()));
  return {x.code(), ir.CreateFPExt(half, x.code().state().type(DType::F32, x.lanes())), DType::F32};
}

Val to_bf16(Val x) {
  Code::State& state = x.code().state();
  llvm::Value* rounded = state.builder.CreateFPTrunc(x.raw(), bf16_type(x));
  return {x.code(), state.builder.CreateBitCast(rounded, state.type(DType::BF16, x.lanes())),
          DType::BF16};
}

Val shuffle_bytes(const Machine& machine, Val entries, Val indices) {
  const Val repeated = joined(std::vector(indices.lanes() / entries.lanes(), entries));
  const DType byte = entries.dtype();
  if (const auto found = call(machine, kShuffle, byte, {repeated, indices})) return *found;
  // NEON gives 0 for every index past the entries.
  const Val trimmed = indices & ~indices.code().typed(0x70, indices.dtype());
  if (const auto found = call(machine, kNeonShuffle, byte, {repeated, trimmed})) return *found;
  fail("cannot generate code for {}, which has neither SSE4 nor NEON", machine.cpu);
}

Val look_up(const Machine& machine, std::span<const float> entries, Val indices) {
  const int lanes = indices.lanes();
  if (const int64_t half = std::ssize(entries) / 2; half >= lanes) {
    const Val lower = look_up(machine, entries.first(half), indices);
    return select((indices & half) == 0, lower, look_up(machine, entries.last(half), indices));
  }
  Code& code = indices.code();
  Val table = code.typed(0, DType::F32, lanes);
  for (int i = 0; i < lanes; ++i) table = with_lane(table, i, code.typed(entries[i], DType::F32));
  if (const auto found = call(machine, kPermute, DType::F32, {table, indices})) return *found;
  const Val bytes = (indices & 3) * 0x04040404 + 0x03020100;  // those of each entry
  return regrouped(shuffle_bytes(machine, regrouped(table, DType::U8), regrouped(bytes, DType::U8)),
                   DType::F32);
}

}  // namespace kiln::cpu
