#pragma once

#include <string>

#include "targets/common/fusion.h"
#include "targets/common/launch.h"
#include "targets/cpu/code/code.h"
#include "targets/cpu/machine.h"

namespace kiln::cpu {

inline constexpr int64_t kAddressBytes = 8;
inline constexpr DType kFloat = DType::F32;
inline constexpr int64_t kFloatBytes = 4;
inline constexpr int64_t kCacheLineBytes = 64;
// How far ahead to fetch weights that are read once. Zen 4 streams half as fast with 2 KiB or more.
inline constexpr int64_t kStreamingDistance = 1024;

// The only failure that a kernel reports.
inline constexpr int kIndexOutOfRange = 1;

// What a kernel reads and writes.
struct Operands {
  Fusion fusion;
  std::vector<View> views;   // as the kernel's config lists them
  std::vector<View> tables;  // one for each Table in the fusion
};

// Code that knows about sizes and views: what is fixed becomes a literal, and the rest an argument.
class Kernel : public Code {
 public:
  // The first word of a thread's scratch is 0 at its first call of a launch, and is the kernel's
  // own to keep from call to call.
  Kernel(const Machine& machine, const Operands& operands)
      : machine_(machine), operands_(operands) {
    launch_.scratch_bytes = kCacheLineBytes;
  }

  const Machine& machine() const { return machine_; }
  const Operands& operands() const { return operands_; }
  const Fusion& fusion() const { return operands_.fusion; }
  Launch& launch() { return launch_; }

  Val size(const Dim& dim);
  Val address(const View& view);
  Val stride(const View& view, int axis);  // in bytes
  Val reserve_scratch(const Dim& bytes);   // aligned to a cache line
  // Scratch that holds `count` copies of `element`.
  Val filled_scratch(Val element, const Dim& count);

  // How many bytes into `view` an element is, given its position along `axes` of `shape` as one
  // row-major index.
  Val offset(const View& view, const Shape& shape, const Axes& axes, Val index);
  // How many bytes along `axis` an index of a Gather or a Scatter points. The kernel fails if an
  // active lane is out of range.
  Val indexed_offset(const View& view, int axis, Val index, const Lanes& lanes = {});
  // The coordinates that a row-major index stands for.
  std::vector<Val> coordinates(Val index, const Shape& sizes);

  // Visits [from, to) of `count` elements a vector at a time. The bounds are multiples of the
  // vector's width, or `count`.
  void sweep(Val from, Val to, const Dim& count, const std::function<void(Val, Lanes)>& body);
  void sweep(Val from, Val to, const Dim& count, int width,
             const std::function<void(Val, Lanes)>& body);
  // A loop that is written out if it is very short.
  void repeat(int64_t count, const std::function<void(Val)>& body, int64_t max_written_out = 3);
  // Visits `count` steps in groups of `group`, and then those that are left one by one.
  void in_groups(const Dim& count, int group,
                 const std::function<void(Val first, int steps)>& body);
  // for (i = 0; i < end; i += step), with a few turns written out if their number allows.
  void unrolled_loop(int64_t end, int64_t step, const std::function<void(Val)>& body);

 private:
  Val pass(const Argument& argument);

  const Machine& machine_;
  const Operands& operands_;
  Launch launch_;
  std::vector<Val> passed_;
};

}  // namespace kiln::cpu
