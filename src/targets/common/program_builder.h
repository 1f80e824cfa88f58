#pragma once

#include <unordered_map>

#include "targets/common/generator.h"
#include "targets/common/program.h"

namespace kiln {

// Appends steps to a program.
class ProgramBuilder {
 public:
  explicit ProgramBuilder(Generator& generator);

  Program& program() { return program_; }
  void set_origin(Origin origin) { origin_ = std::move(origin); }

  void add_check(const Check& check);
  void add_kernel(KernelCall call);
  void add_host_call(HostCall call);
  void add_result(View result);

  // One of the two may be a narrower float than the other.
  void copy(const View& from, const View& to, std::string description = "copy");
  // The same for a cache, whose result may turn out to lie where it does.
  void carry_over(const View& from, const View& to);
  // Likewise, with the steps that `add_steps` adds in place of a plain copy.
  void carry_over(const View& from, const View& to, const std::function<void()>& add_steps);
  // The elements of `view` in a dense buffer of their own, with the axes in `order`.
  View copied(const View& view, const Axes& order, std::optional<DType> dtype = std::nullopt);
  // `view` itself if it lies in memory and is contiguous along the last of `order`, or else a copy.
  View contiguous(const View& view, const Axes& order);
  // Fills `whole` with `x`, which starts at `before`, and with the scalar `fill` around that.
  void pad(const View& x, const Shape& before, const View& fill, View whole);

 private:
  void take_over(std::shared_ptr<Buffer>& buffer);

  Generator& generator_;
  Program program_;
  Origin origin_;
  std::unordered_map<std::shared_ptr<Buffer>, std::shared_ptr<Buffer>> own_constants_;
};

}  // namespace kiln
