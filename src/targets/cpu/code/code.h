#pragma once

#include <functional>
#include <memory>

#include "targets/cpu/code/val.h"

namespace kiln::cpu {

// What every generated function looks like. It returns 0, or the status given to fail_if().
using KernelFunction = int (*)(const int64_t* arguments, int64_t begin, int64_t end, void* scratch);

// The lanes of a vector that stand for elements: the first `active` of `width`.
struct Lanes {
  int width = 1;
  Val active = width;

  bool is_full() const { return active.is(width); }
};

// A value that can be assigned to, in loops and branches. It ends up in a register.
class Var {
 public:
  explicit Var(Val initial);
  Var(Code& code, Val initial);

  Val get() const;
  void set(Val value) const;

 private:
  Code* code_;
  llvm::Value* slot_;
  DType dtype_;
  int lanes_;
};

// One KernelFunction under construction: its memory accesses and control flow. Together with Val,
// it keeps LLVM's headers out of the kernel generators.
class Code {
 public:
  Code();
  ~Code();
  Code(const Code&) = delete;
  Code& operator=(const Code&) = delete;

  Val argument(int index);  // usable anywhere in the function
  Val begin();
  Val end();
  Val scratch();
  Val stack(int64_t bytes);  // the address of memory that is local to the call

  // Gives a literal a type; any other value only gets its lanes.
  Val typed(Val value, DType dtype, int lanes = 1);
  Val lane_numbers(DType dtype, int lanes);  // 0, 1, 2, ...
  Val mask(const Lanes& lanes);

  // Inactive lanes are neither read nor written, and load as zero.
  Val load(DType dtype, Val address, const Lanes& lanes = {});
  void store(Val address, Val value, const Lanes& lanes = {});
  // Lane i is at address + i * stride.
  Val load_strided(DType dtype, Val address, Val stride, const Lanes& lanes);
  void store_strided(Val address, Val stride, Val value, const Lanes& lanes);
  Val gather(DType dtype, Val addresses, const Lanes& lanes);
  void prefetch(Val address);  // into L2
  // Costs no instruction. Without it LLVM gathers the loads of an unrolled loop at its top, and
  // runs out of registers.
  void keep_order();

  // for (i = from; i < to; i += step). A loop known to run at most once leaves no trace.
  void loop(Val from, Val to, Val step, const std::function<void(Val)>& body);
  void loop(Val count, const std::function<void(Val)>& body) { loop(0, count, 1, body); }
  // Runs `body`, and again for as long as the condition that it gives is true.
  void do_while(const std::function<Val()>& body);
  void when(Val condition, const std::function<void()>& then,
            const std::function<void()>& otherwise = {});
  void rarely(Val condition, const std::function<void()>& then);  // kept out of the usual path
  void fail_if(Val condition, int status);

  struct State;
  State& state() { return *state_; }
  std::unique_ptr<State> finish();

 private:
  std::unique_ptr<State> state_;
};

}  // namespace kiln::cpu
