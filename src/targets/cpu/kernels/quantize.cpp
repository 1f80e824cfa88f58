#include "targets/cpu/kernels/quantize.h"

#include <array>

#include "targets/cpu/code/formats.h"
#include "targets/cpu/code/narrow.h"

namespace kiln::cpu {
namespace {

// A table is two halves of eight lines, each of which one shuffle can index.
constexpr int kLineEntries = 16;
constexpr int kHalfEntries = 128;

}  // namespace

Val quantize_steps(Val steps, Val zero_point, bool may_be_nan) {
  const DType dtype = zero_point.dtype();
  // The bits of a positive sum grow with it, so only this bound is needed. It takes a NaN too.
  const Val bounded = select(steps > -512.0, steps, -512.0);
  Val quants =
      bits_of(bounded + kRoundingShift) + (convert(zero_point, DType::I32) - kRoundingShiftBits);
  if (may_be_nan && is_signed(dtype)) quants = select(is_nan(steps), 0, quants);
  const auto highest = static_cast<int64_t>(highest_integer(dtype));
  return convert(no_more_than(no_less_than(quants, lowest_integer(dtype)), highest), dtype);
}

Val dequantize_bytes(Val quants, Val scale, Val zero_point) {
  return convert(convert(quants, DType::I32) - convert(zero_point, DType::I32), DType::F32) * scale;
}

Val fake_quantize(Val steps, Val scale, Val zero_point) {
  const DType dtype = zero_point.dtype();
  const Val lowest = static_cast<double>(lowest_integer(dtype)) - convert(zero_point, DType::F32);
  const Val bounded = no_more_than(select(steps > lowest, steps, lowest), lowest + 255.0);
  return (bounded + kRoundingShift - kRoundingShift) * scale;
}

// Each line holds its difference from the one before. A shuffle of a line past the byte's own gives
// 0, so the differences of the others add up to the entry.
Tensor pack_table(const Tensor& entries) {
  Tensor packed = entries.clone();
  for (int64_t i = 0; i < entries.count(); ++i) {
    if (i % kHalfEntries >= kLineEntries)
      packed.mutable_data()[i] ^= entries.data()[i - kLineEntries];
  }
  return packed;
}

Val look_up(Kernel& k, Val table, Val quants, DType result) {
  const int count = quants.lanes();
  const int width = (count + kLineEntries - 1) / kLineEntries * kLineEntries;
  const Val bytes = reinterpret(width == count ? quants : part(quants, 0, width), DType::I8);
  Val indices = bytes & (kHalfEntries - 1);
  std::array<Val, 2> halves;
  for (int line = 0; line < kHalfEntries; line += kLineEntries) {
    for (int half = 0; half < 2; ++half) {
      const Val entries = k.load(result, table + (half * kHalfEntries + line), {kLineEntries});
      const Val found = shuffle_bytes(k.machine(), entries, indices);
      halves[half] = line == 0 ? found : halves[half] ^ found;
    }
    indices = indices - kLineEntries;
  }
  return part(select(bytes < 0, halves[1], halves[0]), 0, count);
}

}  // namespace kiln::cpu
