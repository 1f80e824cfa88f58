#include "runtime/float_mode.h"

#if defined(__x86_64__)
#include <xmmintrin.h>
#endif

namespace kiln {
namespace {

#if defined(__x86_64__)

constexpr uint64_t kKernelMode = _MM_FLUSH_ZERO_ON | _MM_MASK_MASK | /*DAZ*/ 0x40;

uint64_t get_mode() { return _mm_getcsr(); }
void set_mode(uint64_t mode) { _mm_setcsr(static_cast<unsigned>(mode)); }

#elif defined(__aarch64__)

constexpr uint64_t kKernelMode = /*FZ*/ uint64_t{1} << 24;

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

FlushDenormals::FlushDenormals() : old_mode_(get_mode()) { set_mode(kKernelMode); }
FlushDenormals::~FlushDenormals() { set_mode(old_mode_); }

}  // namespace kiln
