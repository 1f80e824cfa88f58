#pragma once

#include <string_view>

#include "targets/gpu/machine.h"

namespace kiln::gpu::cuda {

// What the driver says of a card.
struct Card {
  std::string_view name;
  int architecture;  // its compute capability: 75, 90
  int multiprocessors;
  int64_t local_bytes;  // the most that a block can have
};

Machine abilities_of(const Card& card);

}  // namespace kiln::gpu::cuda
