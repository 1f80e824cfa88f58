#pragma once

#include <functional>
#include <optional>

#include "compose/conditional.h"

// Loops, whose callbacks build as those of a conditional do.
namespace kiln {

// What a loop starts from, and what each iteration gives.
struct LoopState {
  Value condition;  // whether to run the next iteration; null stands for true
  Values carried;
  Values slices;  // to be stacked along a new first axis; there are none at the start
  // So many of the last carried values grow along their first axis. The body sees all of their rows
  // so far, and gives only those to append, so no iteration copies them. Only the start says this.
  size_t growing = 0;
};

using LoopBody = std::function<LoopState(Builder&, Value iteration, const Values& carried)>;

// Runs `body` at most `count` times. Gives the last carried values, and then the stacks.
Values loop(Builder& b, const std::optional<Dim>& count, const LoopState& start,
            const LoopBody& body);

using SizeFilter = std::function<bool(const Dim&)>;

// Tells the sizes that may change between iterations, in a body that was given `carried`.
SizeFilter varying_sizes(const Builder& body, const Values& start, const Values& carried);

using TrialBody = std::function<Values(Builder&, const Values& carried, const SizeFilter& varies)>;

// Builds a body as `loop` does, to learn about it, and adds no loop. Its last call has the final
// types of the carried values. `varies` tells the sizes that may change between iterations.
void rehearse_loop(Builder& b, const Values& start, const TrialBody& body);

bool may_be_false(Value condition);  // null stands for true

// Builds each iteration in turn, specialising on the count and the conditions, for a loop whose
// structure changes as it runs. Both may be null; `body` gives the next condition.
void unroll(Builder& b, Value count, Value condition,
            const std::function<Value(Value iteration)>& body);

// x[iteration:iteration + 1], in a form that fuses with the pointwise work of a loop's body.
Value slice_at(Builder& b, Value x, Value iteration);

}  // namespace kiln
