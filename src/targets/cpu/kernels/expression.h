#pragma once

#include <span>
#include <unordered_map>

#include "targets/common/fusion.h"
#include "targets/cpu/kernels/kernel.h"

namespace kiln::cpu {

// The one emitter of pointwise code: a fusion's values at one position of its space. It emits a
// value when first asked, as a scalar where that is the same in all lanes. A copy is a position of
// its own, which knows what the original knew.
class Expression {
 public:
  // So many vectors are computed as one. Their quantised values fill one register.
  static constexpr int kJoinedVectors = 4;

  // `vector_axes` are those that the lanes walk. They form one run in every stream.
  Expression(Kernel& kernel, const Axes& vector_axes);

  // Further along `axes`, by one row-major index.
  Expression at(const Axes& axes, Val index) const;
  // The vector that starts at `index` of the vector axes.
  Expression across(Val index, const Lanes& lanes) const;

  Val operator[](Value value);
  bool knows(Value value) const { return known_.contains(value); }
  // Supplies what it cannot compute itself: the result of a convolution or a reduction.
  void define(Value value, Val result) { known_[value] = result; }
  // Emits now those parts of `roots` that do not change along `axes`.
  void hoist(const Values& roots, const Axes& axes);
  bool varies(Value value, const Axes& axes) const;

  void store(size_t output);
  void store_all();
  // Emits those parts of `roots` that are better done for several positions at once: operations
  // on bytes, and costly functions, whose long chains of dependent instructions would otherwise
  // leave the processor waiting.
  static void compute_together(std::span<Expression> positions, const Values& roots);
  static void store_together(std::span<Expression> positions);  // all outputs, in that way
  // Starts to fetch what this position reads and writes, where that changes along `axes`.
  void prefetch(const Axes& axes) const;

  const Lanes& lanes() const { return lanes_; }
  int joined_vectors() const;     // kJoinedVectors, or more where that is quicker
  bool has_bytes() const;         // among its values
  int instruction_count() const;  // roughly, for one vector

 private:
  struct Shared;

  static void compute_joined(std::span<Expression> positions, const Node& node);
  Val compute(Value value);
  Val read(int stream, Val address) const;
  Val displacement(const Node& gather);

  std::shared_ptr<const Shared> shared_;
  std::vector<Val> addresses_;  // of each stream, at this position
  Lanes lanes_;
  std::unordered_map<Value, Val> known_;
  std::unordered_map<const Node*, Val> displacements_;
};

}  // namespace kiln::cpu
