#pragma once

#include "targets/gpu/source/kernel.h"

// UpdateCache, as two kernels. An update in place needs only the second.
namespace kiln::gpu {

struct CacheUpdate {
  View cache;
  View rows;
  View starts;
  View result;
};

// As many rows as the cache has: each entry's up to its start, and then zeros.
void emit_old_rows(Kernel& k, const CacheUpdate& update);
// The new rows, and zeros in those that neither they nor the cache reach.
void emit_new_rows(Kernel& k, const CacheUpdate& update);

}  // namespace kiln::gpu
