#include "driver/packing.h"

#include <algorithm>

#include "base/memory_budget.h"
#include "base/stop.h"

namespace kiln::driver {
namespace {

// About what a tensor takes beside its elements. A sequence may hold any number of empty ones.
constexpr int64_t kTensorOverhead = 256;

class Unpacker {
 public:
  explicit Unpacker(Copier& copier) : copier_(copier) {}

  Tensors unpack(Packing packing, std::span<const Tensor> tensors) const {
    switch (packing) {
      case Packing::Cases: return {chosen_case(tensors)};
      case Packing::Stacked: return unstack(tensors[0]);
      case Packing::Ragged: return cut(tensors[0], tensors[1]);
      default: return {tensors.begin(), tensors.end()};
    }
  }

 private:
  Sizes integers(const Tensor& x) const { return copier_.on(Side::Host, x).integers(); }

  Tensor copy(const Tensor& data, int64_t start, Sizes sizes) const {
    check_stop();
    return copier_.extract(data, start, std::move(sizes), side_of(data));
  }

  Tensor chosen_case(std::span<const Tensor> tensors) const {
    const size_t count = tensors.size() / 2;
    size_t chosen = 0;
    while (chosen + 1 < count && integers(tensors[count + chosen])[0] == 0) ++chosen;
    return tensors[chosen];
  }

  Tensors unstack(const Tensor& stack) const {
    const int64_t count = stack.sizes()[0];
    const MemoryCharge overhead(count * kTensorOverhead);
    const Sizes sizes(stack.sizes().begin() + 1, stack.sizes().end());
    Tensors elements;
    for (int64_t i = 0; i < count; ++i)
      elements.push_back(copy(stack, i * element_count(sizes), sizes));
    return elements;
  }

  Tensors cut(const Tensor& data, const Tensor& table) const {
    const Sizes rows = integers(table);
    const int64_t width = table.sizes()[1];
    const MemoryCharge overhead(table.sizes()[0] * kTensorOverhead);
    Tensors elements;
    for (auto row = rows.begin(); row != rows.end(); row += width)
      elements.push_back(copy(data, *row, {row + 1, row + width}));
    return elements;
  }

  Copier& copier_;
};

}  // namespace

Flattened<Tensor> unpack(Flattened<Tensor> results, Copier& copier) {
  const auto is_plain = [](const Structure& x) { return x.packing == Packing::None; };
  if (std::ranges::all_of(results.structures, is_plain)) return results;
  Flattened<Tensor> unpacked;
  results.for_each([&](size_t, const Structure& structure, std::span<const Tensor> tensors) {
    unpacked.add(Unpacker(copier).unpack(structure.packing, tensors), structure.is_sequence,
                 structure.content);
  });
  return unpacked;
}

}  // namespace kiln::driver
