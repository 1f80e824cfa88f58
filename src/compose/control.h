#pragma once

#include <functional>
#include <optional>

#include "ops/builder.h"

// Branches and loops. A callback builds with the Builder that it is given, and may use any value of
// the graphs around it. It may be called more than once, and its values last for that call alone.
namespace kiln {

using Branch = std::function<Values(Builder&)>;

// The values of `yes` if the one element of `condition` is true, and otherwise those of `no`. A
// branch that throws an Error fails only the runs that take it.
//
// It specialises on a condition that depends on sizes alone, and on any condition if the branches'
// values differ in number, rank or element type, or if `alike`, asked once both are built, says so.
// It then builds the taken branch last.
Values conditional(Builder& b, Value condition, const Branch& yes, const Branch& no,
                   const std::function<bool()>& alike = {});

// What a loop starts from, and what each iteration gives.
struct LoopState {
  Value condition;  // whether to run the next iteration; null stands for true
  Values carried;
  Values slices;  // to be stacked along a new first axis; there are none at the start
};

using LoopBody = std::function<LoopState(Builder&, Value iteration, const Values& carried)>;

// Runs `body` at most `count` times. Gives the last carried values, and then the stacks.
Values loop(Builder& b, const std::optional<Dim>& count, const LoopState& start,
            const LoopBody& body);

using SizeFilter = std::function<bool(const Dim&)>;
using TrialBody = std::function<Values(Builder&, const Values& carried, const SizeFilter& varies)>;

// Builds a body as `loop` does, to learn about it, and adds no loop. Its last call has the final
// types of the carried values. `varies` tells the sizes that may change between iterations.
void rehearse_loop(Builder& b, const Values& start, const TrialBody& body);

// Builds each iteration in turn, specialising on the count and the conditions, for a loop whose
// structure changes as it runs. Both may be null; `body` gives the next condition.
void unroll(Builder& b, Value count, Value condition,
            const std::function<Value(Value iteration)>& body);

// x[iteration:iteration + 1], in a form that fuses with the pointwise work of a loop's body.
Value slice_at(Builder& b, Value x, Value iteration);

}  // namespace kiln
