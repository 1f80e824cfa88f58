#pragma once

// What NVRTC gives a kernel, for one that compile.py builds for the host.
#include <math.h>
#include <string.h>

#include <utility>

#include "interface.h"

#define __device__
#define __global__
#define __forceinline__ static inline
#define __launch_bounds__(...)
#define __cluster_dims__(...)
#define __align__(bytes) __attribute__((aligned(bytes)))
#define __syncthreads synchronize_block

struct __align__(16) uint4 {
  unsigned x, y, z, w;
};
struct __align__(16) float4 {
  float x, y, z, w;
};
struct __align__(8) float2 {
  float x, y;
};

inline float2 make_float2(float x, float y) { return {x, y}; }
inline float __uint_as_float(unsigned x) { return __builtin_bit_cast(float, x); }
inline unsigned __float_as_uint(float x) { return __builtin_bit_cast(unsigned, x); }
inline double __longlong_as_double(long long x) { return __builtin_bit_cast(double, x); }
inline long long __double_as_longlong(double x) { return __builtin_bit_cast(long long, x); }
inline float __fmul_rn(float a, float b) { return a * b; }
inline double __dmul_rn(double a, double b) { return a * b; }
auto min(auto a, auto b) { return a < b ? a : b; }
auto max(auto a, auto b) { return a > b ? a : b; }

inline unsigned long __cvta_generic_to_shared(const void* pointer) {
  return static_cast<const char*>(pointer) - shared_memory + kFirstSharedAddress;
}

template <class T>
T __shfl_xor_sync(unsigned /*mask*/, T x, int distance) {
  unsigned long word = 0;
  memcpy(&word, &x, sizeof x);
  word = shuffle_xor(word, distance);
  memcpy(&x, &word, sizeof x);
  return x;
}

// An asm statement becomes a call of these.
Operand operand(auto&& x) { return {(void*)&x, sizeof x}; }
void ptx(int* decoded, const char* text, auto... operands) {
  const Operand all[sizeof...(operands) + 1] = {operands...};
  execute_ptx(decoded, text, all, sizeof...(operands));
}

template <class... Parameters>
void call_kernel(void (*kernel)(Parameters...), const unsigned long* words) {
  [&]<size_t... I>(std::index_sequence<I...>) {
    kernel(*(Parameters*)&words[I]...);
  }(std::index_sequence_for<Parameters...>());
}

template <class... Parameters>
constexpr int count_parameters(void (*)(Parameters...)) {
  return sizeof...(Parameters);
}
