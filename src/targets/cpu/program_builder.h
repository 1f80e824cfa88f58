#pragma once

#include "targets/cpu/code/jit.h"
#include "targets/cpu/program.h"

namespace kiln::cpu {

// Appends steps to a program.
class ProgramBuilder {
 public:
  ProgramBuilder(Context& context, Jit& jit);

  Context& context() const { return context_; }
  Jit& jit() const { return jit_; }
  Program& program() { return program_; }
  void set_origin(Origin origin) { origin_ = std::move(origin); }

  void add_check(const Check& check);
  void add_kernel(std::string description, const std::function<void(Kernel&)>& emit);
  void add_host_call(HostCall call);

  void copy(const View& from, const View& to, std::string description = "copy");
  // The elements of `view` in a dense buffer of their own, with the axes in `order`.
  View copied(const View& view, const Axes& order);
  // `view` itself if it lies in memory and is contiguous along the last of `order`, or else a copy.
  View contiguous(const View& view, const Axes& order);
  // Writes the scalar `fill` to the parts of `whole` that lie around an inside of shape `inside`.
  void fill_border(View whole, const Shape& before, const Shape& inside, const View& fill);

 private:
  Context& context_;
  Jit& jit_;
  Program program_;
  Origin origin_;
};

}  // namespace kiln::cpu
