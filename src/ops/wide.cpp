#include "ops/wide.h"

#include "base/elements.h"

namespace kiln {

using elements::convert;
using elements::with_stored_type;

template <class Wide>
void load(const Tensor& from, int64_t offset, int64_t stride, int64_t count, Wide* values) {
  with_stored_type(from.dtype(), [&]<class Stored>(Stored) {
    const Stored* data = from.data<Stored>();
    for (int64_t i = 0; i < count; ++i) values[i] = convert<Wide>(data[offset + i * stride]);
  });
}

template <class Wide>
void load_picked(const Tensor& from, int64_t base, const int64_t* offsets, int64_t count, Wide fill,
                 Wide* values) {
  with_stored_type(from.dtype(), [&]<class Stored>(Stored) {
    const Stored* data = from.data<Stored>();
    for (int64_t i = 0; i < count; ++i) {
      values[i] = offsets[i] < 0 ? fill : convert<Wide>(data[base + offsets[i]]);
    }
  });
}

template <class Wide>
void store(const Wide* values, int64_t count, Tensor& to, int64_t offset) {
  with_stored_type(to.dtype(), [&]<class Stored>(Stored) {
    auto* data = to.mutable_data<Stored>();
    for (int64_t i = 0; i < count; ++i) data[offset + i] = convert<Stored>(values[i]);
  });
}

template void load(const Tensor&, int64_t, int64_t, int64_t, double*);
template void load(const Tensor&, int64_t, int64_t, int64_t, int64_t*);
template void load(const Tensor&, int64_t, int64_t, int64_t, uint64_t*);
template void load_picked(const Tensor&, int64_t, const int64_t*, int64_t, double, double*);
template void load_picked(const Tensor&, int64_t, const int64_t*, int64_t, int64_t, int64_t*);
template void load_picked(const Tensor&, int64_t, const int64_t*, int64_t, uint64_t, uint64_t*);
template void store(const double*, int64_t, Tensor&, int64_t);
template void store(const int64_t*, int64_t, Tensor&, int64_t);
template void store(const uint64_t*, int64_t, Tensor&, int64_t);

}  // namespace kiln
