#pragma once

#include <memory>
#include <variant>

#include "targets/cpu/kernels/kernel.h"

// A kernel is made from a config and its operands. A config is plain data, with these members.
//
//   static constexpr std::string_view kName;
//   void fields(Fields&) const;        lists all that emitter() depends on
//   AnyEmitter emitter(Kernel&) const;
//
// An emitter writes the code for one region of the result. The loop over regions is the driver's.
namespace kiln::cpu {

struct Work {
  Shape grid;        // of regions, which threads can compute in any order
  Dim instructions;  // these two as in a Launch
  Dim flops;
};

using Region = std::vector<Val>;  // its coordinates in the grid

class Emitter {
 public:
  virtual ~Emitter() = default;
  virtual Work work() const = 0;
  virtual void emit(const Region& region) = 0;
};

// For a product. A region is a block of rows, and threads may share out its panels of columns.
class BlockEmitter {
 public:
  virtual ~BlockEmitter() = default;
  virtual Work work() const = 0;
  virtual Dim panels() const = 0;

  virtual void begin(const Region& block) = 0;
  // Fills the scratch that all of that block's panels read. A thread does so once for a block.
  virtual void stage() = 0;
  virtual void emit(Val panel) = 0;
};

using AnyEmitter = std::variant<std::unique_ptr<Emitter>, std::unique_ptr<BlockEmitter>>;

// Emits the whole of a kernel, which visits the work items that one call is given.
void drive(Kernel& k, const AnyEmitter& emitter);

}  // namespace kiln::cpu
