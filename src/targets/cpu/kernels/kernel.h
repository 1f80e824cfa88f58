#pragma once

#include <string>

#include "targets/common/launch.h"
#include "targets/cpu/code/code.h"
#include "targets/cpu/machine.h"
#include "targets/cpu/tuning.h"
#include "targets/cpu/weight_store.h"

namespace kiln::cpu {

inline constexpr int64_t kAddressBytes = 8;
inline constexpr int64_t kCacheLineBytes = 64;

// The only failure that a kernel reports.
inline constexpr int kIndexOutOfRange = 1;

// What all kernels of one plan are generated with.
struct Context {
  Machine machine;
  int threads;
  Tuning tuning;
  WeightStore weights;
};

// Code that knows about sizes and views: what is fixed becomes a literal, and the rest an argument.
class Kernel : public Code {
 public:
  // The first word of a thread's scratch is 0 at its first call of a launch, and is the kernel's
  // own to keep from call to call.
  explicit Kernel(Context& context) : context_(context) { launch_.scratch_bytes = kCacheLineBytes; }

  Context& context() const { return context_; }
  const Machine& machine() const { return context_.machine; }
  Launch& launch() { return launch_; }
  Variant variant() const;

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

  // Visits the work items that one call is given, out of `count` in all.
  void for_each_item(const Dim& count, const std::function<void(Val)>& body);
  // Where the work items are `blocks` times `parts`: visits each block that this call has a share
  // of, with the range of its parts.
  void for_each_block(const Dim& blocks, const Dim& parts,
                      const std::function<void(Val block, Val from, Val to)>& body);
  // Emits `fill`, but skips it if this thread's scratch is still filled for that block.
  void fill_scratch_for(Val block, const std::function<void()>& fill);
  // Visits [from, to) of `count` elements a vector at a time. The bounds are multiples of the
  // vector's width, or `count`.
  void sweep(Val from, Val to, const Dim& count, const std::function<void(Val, Lanes)>& body);
  void sweep(Val from, Val to, const Dim& count, int width,
             const std::function<void(Val, Lanes)>& body);
  // A loop that is written out if it is very short.
  void repeat(int64_t count, const std::function<void(Val)>& body);

 private:
  Val pass(const Argument& argument);

  Context& context_;
  Launch launch_;
  std::vector<Val> passed_;
};

}  // namespace kiln::cpu
