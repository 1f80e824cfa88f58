#include "targets/gpu/source/prelude.h"

namespace kiln::gpu {
namespace {

constexpr const char* kTypes = R"(typedef signed char i8;
typedef short i16;
typedef int i32;
typedef long i64;
typedef unsigned char u8;
typedef unsigned short u16;
typedef unsigned int u32;
typedef unsigned long u64;
typedef float f32;
)";

constexpr const char* kOpenCl = R"(
#define FUNCTION static inline
#define GLOBAL global
#define LOCAL local
#define ALIGNED(bytes) __attribute__((aligned(bytes)))
#define GROUP ((int)get_group_id(0))
#define THREAD ((int)get_local_id(0))
#define BARRIER() barrier(CLK_LOCAL_MEM_FENCE)
#define AWAIT_INPUTS()
#define f32_from_bits(bits) as_float((u32)(bits))
#define bits_of_f32(x) as_uint((f32)(x))
#define quick_exp native_exp
#define masked_or(x, mask, bits) (((x) & (mask)) | (bits))
#define quick_reciprocal native_recip
FUNCTION f32 unfused_f32_product(f32 a, f32 b) {
#pragma OPENCL FP_CONTRACT OFF
  return a * b;
}
FUNCTION f32 f16_from_bits(u16 bits) { return vload_half(0, (const half*)&bits); }
FUNCTION u16 bits_of_f16(f32 x) { u16 bits; vstore_half_rte(x, 0, (half*)&bits); return bits; }
)";

// For a kernel that shuffles. Intel's compiler must be told the width, and nothing promises that
// its subgroups take the local ids in order, so threads are numbered by their places in them.
constexpr const char* kOpenClSubgroups = R"(#ifdef __AMDGCN__
#define IN_SUBGROUPS(width)
#define SHUFFLE_XOR(word, distance) ((u32)__builtin_amdgcn_ds_swizzle(word, (distance) << 10 | 31))
#else
#define IN_SUBGROUPS(width) __attribute__((intel_reqd_sub_group_size(width)))
#define SHUFFLE_XOR(word, distance) intel_sub_group_shuffle_xor(word, (u32)(distance))
#undef THREAD
#define THREAD ((int)(get_sub_group_id() * get_max_sub_group_size() + get_sub_group_local_id()))
#endif
)";

constexpr const char* kOpenClWithDoubles = R"(#pragma OPENCL EXTENSION cl_khr_fp64 : enable
typedef double f64;
#define f64_from_bits(bits) as_double((u64)(bits))
#define bits_of_f64(x) as_ulong((f64)(x))
static inline f64 unfused_f64_product(f64 a, f64 b) {
#pragma OPENCL FP_CONTRACT OFF
  return a * b;
}
)";

// Such a device only ever moves them.
constexpr const char* kOpenClWithoutDoubles = R"(typedef u64 f64;
#define f64_from_bits(bits) ((u64)(bits))
)";

constexpr const char* kCuda = R"cuda(typedef double f64;

#define FUNCTION __device__ __forceinline__
#define GLOBAL
#define LOCAL
#define ALIGNED(bytes) __align__(bytes)
#define GROUP ((int)blockIdx.x)
#define THREAD ((int)threadIdx.x)
#define BARRIER() __syncthreads()
#define COMPUTE_NOW(x) asm volatile("" :: "r"((int)(x)))
#define SHUFFLE_XOR(word, distance) __shfl_xor_sync(~0u, word, distance)
#define f32_from_bits __uint_as_float
#define bits_of_f32 __float_as_uint
#define f64_from_bits __longlong_as_double
#define bits_of_f64(x) ((u64)__double_as_longlong(x))
#define unfused_f32_product __fmul_rn
#define unfused_f64_product __dmul_rn
FUNCTION f32 quick_exp(f32 x) {
  asm("ex2.approx.ftz.f32 %0, %1;" : "=f"(x) : "f"(x * 1.44269504f));
  return x;
}
FUNCTION f32 quick_reciprocal(f32 x) {
  asm("rcp.approx.ftz.f32 %0, %0;" : "+f"(x));
  return x;
}
FUNCTION f32 f16_from_bits(u16 bits) {
  f32 x;
  asm("cvt.f32.f16 %0, %1;" : "=f"(x) : "h"(bits));
  return x;
}
FUNCTION u16 bits_of_f16(f32 x) {
  u16 bits;
  asm("cvt.rn.f16.f32 %0, %1;" : "=h"(bits) : "f"(x));
  return bits;
}
// x & mask | bits. Written so, with two constants, it would become two instructions.
FUNCTION u32 masked_or(u32 x, u32 mask, u32 bits) {
  asm("lop3.b32 %0, %0, %1, %2, 0xea;" : "+r"(x) : "r"(mask), "r"(bits));
  return x;
}
// Written as a branch, each such load would be waited for before the next began.
template <class T> FUNCTION T load_if(bool is_inside, const T* from) {
  union { u32 words[4]; T value; } x = {};
#define LOAD_IF(load) asm volatile("{ .reg .pred p; setp.ne.u32 p, %4, 0; @p ld.global." load ", [%5]; }" \
    : "+r"(x.words[0]), "+r"(x.words[1]), "+r"(x.words[2]), "+r"(x.words[3]) : "r"((u32)is_inside), "l"(from))
  if (sizeof(T) == 1) LOAD_IF("u8 %0");
  if (sizeof(T) == 2) LOAD_IF("u16 %0");
  if (sizeof(T) == 4) LOAD_IF("u32 %0");
  if (sizeof(T) == 8) LOAD_IF("v2.u32 {%0, %1}");
  if (sizeof(T) == 16) LOAD_IF("v4.u32 {%0, %1, %2, %3}");
  return x.value;
}
FUNCTION u32 local_address(const void* pointer) { return (u32)__cvta_generic_to_shared(pointer); }

#if __CUDA_ARCH__ >= 900
// A kernel starts while the one before it runs, and lets the next start once that one has ended.
#define AWAIT_INPUTS() asm volatile("griddepcontrol.wait; griddepcontrol.launch_dependents;" ::: "memory"); \
  if (start_time != nullptr && (GROUP | THREAD) == 0) note_time(start_time)
FUNCTION void note_time(u64* nanoseconds) { asm volatile("mov.u64 %0, %globaltimer;" : "=l"(*nanoseconds)); }
#define CLUSTER_BARRIER() asm volatile("barrier.cluster.arrive; barrier.cluster.wait;" ::: "memory")
#define CLUSTER_ARRIVE() asm volatile("barrier.cluster.arrive.relaxed;" ::: "memory")
#define CLUSTER_WAIT() asm volatile("barrier.cluster.wait;" ::: "memory")
template <class T> FUNCTION T* in_group(T* pointer, int member) {
  asm("mapa.u64 %0, %0, %1;" : "+l"(pointer) : "r"(member));
  return pointer;
}
#else
#define AWAIT_INPUTS()
#endif

// Copies to local memory, or writes zeros there. It is complete once its batch has been awaited.
#if __CUDA_ARCH__ >= 800
template <int BYTES> FUNCTION void start_copy(u16* to, const u16* from, bool is_inside) {
  if (BYTES == 16) {
    asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;"
                 :: "r"(local_address(to)), "l"(from), "r"(is_inside ? 16 : 0) : "memory");
  } else {
    asm volatile("cp.async.ca.shared.global [%0], [%1], %2, %3;"
                 :: "r"(local_address(to)), "l"(from), "n"(BYTES), "r"(is_inside ? BYTES : 0) : "memory");
  }
}
#define END_BATCH() asm volatile("cp.async.commit_group;" ::: "memory")
#define AWAIT_BATCHES(still_open) asm volatile("cp.async.wait_group %0;" :: "n"(still_open) : "memory")
#else
template <int BYTES> FUNCTION void start_copy(u16* to, const u16* from, bool is_inside) {
  struct ALIGNED(BYTES) Words { u32 at[BYTES / 4]; };
  *(Words*)to = load_if(is_inside, (const Words*)from);
}
#define END_BATCH()
#define AWAIT_BATCHES(still_open)
#endif

#if __CUDA_ARCH__ >= 750
// A warp's share of 16 x 16 halves, as quarters: top left, bottom left, top right, bottom right.
struct Fragment { u32 at[4]; };
FUNCTION u32 fragment_address(const u16* corner, int pitch) {
  return local_address(corner + (THREAD & 15) * pitch + (THREAD & 16) / 2);
}
FUNCTION Fragment load_fragment(const u16* corner, int pitch) {
  Fragment s;
  asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
               : "=r"(s.at[0]), "=r"(s.at[1]), "=r"(s.at[2]), "=r"(s.at[3])
               : "r"(fragment_address(corner, pitch)) : "memory");
  return s;
}
FUNCTION Fragment load_transposed_fragment(const u16* corner, int pitch) {
  Fragment s;
  asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0, %1, %2, %3}, [%4];"
               : "=r"(s.at[0]), "=r"(s.at[2]), "=r"(s.at[1]), "=r"(s.at[3])
               : "r"(fragment_address(corner, pitch)) : "memory");
  return s;
}

// A warp's share of 16 x 16 sums. Element i of a thread is at (row_of_sum(i), column_of_sum(i)).
struct Sums { f32 at[8]; };
FUNCTION int row_of_sum(int i) { return (THREAD & 31) / 4 + (i & 2) * 4; }
FUNCTION int column_of_sum(int i) { return (THREAD & 3) * 2 + (i & 4) * 2 + (i & 1); }
FUNCTION void store_sums(f32* corner, int pitch, const Sums& s) {
#pragma unroll
  for (int i = 0; i < 8; i += 2) {
    *(float2*)(corner + row_of_sum(i) * pitch + column_of_sum(i)) = make_float2(s.at[i], s.at[i + 1]);
  }
}
FUNCTION Fragment fragment_of(const Sums& s) {
  Fragment halves;
#pragma unroll
  for (int i = 0; i < 4; ++i) halves.at[i] = bits_of_f16(s.at[2 * i]) | (u32)bits_of_f16(s.at[2 * i + 1]) << 16;
  return halves;
}

// Adds a times the transpose of b.
FUNCTION void multiply_add(Sums& sums, const Fragment& a, const Fragment& b) {
#pragma unroll
  for (int side = 0; side < 2; ++side) {
    f32* s = sums.at + 4 * side;
#if __CUDA_ARCH__ >= 800
    asm("mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
        : "+f"(s[0]), "+f"(s[1]), "+f"(s[2]), "+f"(s[3])
        : "r"(a.at[0]), "r"(a.at[1]), "r"(a.at[2]), "r"(a.at[3]), "r"(b.at[side]), "r"(b.at[side + 2]));
#else
#pragma unroll
    for (int k = 0; k < 4; k += 2) {
      asm("mma.sync.aligned.m16n8k8.row.col.f32.f16.f16.f32 {%0, %1, %2, %3}, {%4, %5}, {%6}, {%0, %1, %2, %3};"
          : "+f"(s[0]), "+f"(s[1]), "+f"(s[2]), "+f"(s[3])
          : "r"(a.at[k]), "r"(a.at[k + 1]), "r"(b.at[side + k]));
    }
#endif
  }
}
#endif

#if __CUDA_ARCH__ == 900
#define SHOW_TO_WARPGROUPS() asm volatile("fence.proxy.async.shared::cta;" ::: "memory")
// Rows of 128 swizzled bytes, in groups of 8 that lie 1024 bytes apart.
FUNCTION u64 describe_swizzled(const u16* start) {
  return 1ul << 62 | 64ul << 32 | 1ul << 16 | (local_address(start) & 0x3ffff) >> 4;
}
#define AWAIT_WARPGROUP(still_running) asm volatile("wgmma.wait_group.sync.aligned %0;" :: "n"(still_running) : "memory")
template <int COUNT> FUNCTION void await_sums(Sums (&sums)[COUNT]) {
  AWAIT_WARPGROUP(0);
#pragma unroll
  for (int i = 0; i < 8 * COUNT; ++i) asm volatile("" : "+f"(sums[i / 8].at[i % 8]) :: "memory");
}
#endif
)cuda";

constexpr const char* kCommon = R"(
FUNCTION int quotient(int a, int b) { return (int)((u32)a / (u32)b); }
FUNCTION int modulo(int a, int b) { return (int)((u32)a % (u32)b); }
FUNCTION bool within(int position, int size) { return (u32)position < (u32)size; }
FUNCTION f32 bf16_from_bits(u16 bits) { return f32_from_bits((u32)bits << 16); }
FUNCTION u16 bits_of_bf16(f32 x) {
  const u32 bits = bits_of_f32(x);
  return x != x ? (u16)(bits >> 16 | 0x40) : (u16)((bits + 0x7fff + (bits >> 16 & 1)) >> 16);
}
#define MINUS_INFINITY f32_from_bits(0xff800000u)

)";

}  // namespace

std::string prelude(const Machine& machine, bool shuffles) {
  std::string text = kTypes;
  if (machine.language == Language::Cuda) return text + kCuda + kCommon;
  text += machine.has_f64 ? kOpenClWithDoubles : kOpenClWithoutDoubles;
  return text + kOpenCl + (shuffles ? kOpenClSubgroups : "") + kCommon;
}

}  // namespace kiln::gpu
