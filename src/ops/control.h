#pragma once

#include <optional>

#include "ir/op.h"

// Primitives that run regions. Each of their `symbols` stands alone as a size of a result.
namespace kiln {

// Runs region 0 if input 0, a Bool scalar, is true, and otherwise region 1. The other inputs are
// the arguments of region 0, and then those of region 1. A region that always fails has no outputs.
struct If {
  int64_t first_captures;  // how many arguments region 0 has
  Types results;
  Shape symbols;

  static constexpr std::string_view kName = "if";
  void fields(Fields& f) const;
  Types infer(const Types& inputs) const;
  void evaluate(Evaluation& e) const;
  Shape binds() const { return symbols; }
};

// Runs its region `count` times, or until the condition, a Bool scalar, is false.
//
//   inputs       [condition], carried values, captures
//   parameters   the i64 iteration number, carried values, captures
//   outputs      [condition], carried values, one slice of each stack
//   results      carried values, stacks
//
// The symbols in the types of the carried values are bound again for each iteration. All slices of
// a stack must have one shape; if there are none, its symbols are 0.
//
// For each of the last `growing` carried values, the output holds rows to append to the parameter.
struct Loop {
  std::optional<Dim> count;  // not negative
  bool has_condition;
  Types carried;
  Types stacked;
  Shape symbols;
  int64_t growing = 0;

  static constexpr std::string_view kName = "loop";
  void fields(Fields& f) const;
  Types infer(const Types& inputs) const;
  void evaluate(Evaluation& e) const;
  Shape binds() const { return symbols; }

  int64_t first_carried() const { return has_condition ? 1 : 0; }
  size_t first_growing() const { return carried.size() - growing; }
  int64_t first_capture() const { return first_carried() + std::ssize(carried); }
};

class Copier;

// A loop's plain evaluation, whose stacks and growing values lie on the side of their first rows.
void evaluate_loop(const Loop& op, Evaluation& e, Copier& copier);

}  // namespace kiln
