#include "runtime/float_mode.h"

#if defined(__x86_64__)
#include <xmmintrin.h>
#endif

namespace kiln {
namespace {

#if defined(__x86_64__)

constexpr uint64_t kIeee = _MM_MASK_MASK;
constexpr uint64_t kFlush = _MM_FLUSH_ZERO_ON | /*DAZ*/ 0x40;

uint64_t get_mode() { return _mm_getcsr(); }
void set_mode(uint64_t mode) { _mm_setcsr(static_cast<unsigned>(mode)); }

#elif defined(__aarch64__)

constexpr uint64_t kIeee = 0;
constexpr uint64_t kFlush = /*FZ*/ uint64_t{1} << 24;

uint64_t get_mode() {
  uint64_t mode = 0;
  asm volatile("mrs %0, fpcr" : "=r"(mode));
  return mode;
}
void set_mode(uint64_t mode) { asm volatile("msr fpcr, %0" : : "r"(mode)); }

#else
#error "graphkiln runs on x86-64 and AArch64"
#endif

}  // namespace

FloatMode::FloatMode(Denormals denormals) : old_mode_(get_mode()) {
  set_mode(denormals == Denormals::Flushed ? kIeee | kFlush : kIeee);
}

FloatMode::~FloatMode() { set_mode(old_mode_); }

}  // namespace kiln
