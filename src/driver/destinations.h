#pragma once

#include "driver/ports.h"
#include "ops/copier.h"

// The caller's memory for a run's outputs. A list of destinations is empty, or has a tensor for
// each output; one without any memory leaves that output to the run.
namespace kiln::driver {

inline bool is_given(const Tensor& destination) {
  return destination.is_on_device() || destination.data() != nullptr;
}

// Throws if one overlaps an input or another destination.
void check_overlaps(const Ports& outputs, const Tensors& destinations, const Ports& inputs,
                    const Flattened<Tensor>& given);

// The destinations as a plan takes them: one for each tensor of outputs that have these structures.
Tensors by_result(const Ports& outputs, const Tensors& destinations, const Structures& structures);

// Makes each result its destination, copying what the plan put elsewhere. It gives those without a
// destination memory on `side` that they share with nothing.
void deliver(const Ports& outputs, const Tensors& destinations, Flattened<Tensor>& results,
             Copier& copier, Side side);

}  // namespace kiln::driver
