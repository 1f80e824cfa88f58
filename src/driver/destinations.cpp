#include "driver/destinations.h"

#include <algorithm>

#include "base/error.h"
#include "targets/gpu/pool.h"

namespace kiln::driver {
namespace {

// Where a driver has no addresses, it is 0.
uint64_t begin(const Tensor& x) {
  if (!x.is_on_device()) return reinterpret_cast<uintptr_t>(x.data());
  return gpu::block_of(x).memory->device_address();
}

bool overlap(const Tensor& a, const Tensor& b) {
  if (!is_given(a) || !is_given(b)) return false;
  if (begin(a) == 0) return same_memory(a, b);
  const auto end = [&](const Tensor& x) { return begin(x) + x.byte_count(); };
  return std::max(begin(a), begin(b)) < std::min(end(a), end(b));
}

void fill(const Port& output, Tensor destination, Tensor& result, Copier& copier) {
  if (destination.dtype() != result.dtype() || destination.sizes() != result.sizes()) {
    fail("output \"{}\" is {}, but the buffer for it is {}", output.name, to_string(result.type()),
         to_string(destination.type()));
  }
  copier.move_into(std::move(destination), result);
}

}  // namespace

void check_overlaps(const Ports& outputs, const Tensors& destinations, const Ports& inputs,
                    const Flattened<Tensor>& given) {
  for (size_t index = 0; index < destinations.size(); ++index) {
    const auto refuse = [&](std::string_view what, const Port& other) {
      fail(R"(the buffer for output "{}" overlaps {} "{}"; give it memory of its own)",
           outputs[index].name, what, other.name);
    };
    given.for_each([&](size_t input, const Structure&, std::span<const Tensor> tensors) {
      for (const Tensor& tensor : tensors) {
        if (overlap(destinations[index], tensor)) refuse("input", inputs[input]);
      }
    });
    for (size_t other = 0; other < index; ++other) {
      if (overlap(destinations[index], destinations[other])) refuse("that for", outputs[other]);
    }
  }
}

Tensors by_result(const Ports& outputs, const Tensors& destinations, const Structures& structures) {
  Tensors spread;
  for (size_t index = 0; index < destinations.size(); ++index) {
    if (structures[index].packing == Packing::Cases) {
      spread.resize(spread.size() + structures[index].count);
      continue;
    }
    if (is_given(destinations[index]) && structures[index] != Structure{}) {
      const std::string content =
          structures[index].content == Content::Strings ? "strings" : "a map";
      fail("output \"{}\" is {}, so it cannot go into a buffer", outputs[index].name,
           structures[index].is_none()     ? "absent"
           : structures[index].is_sequence ? "a sequence"
                                           : content);
    }
    spread.insert(spread.end(), structures[index].count, destinations[index]);
  }
  return spread;
}

void deliver(const Ports& outputs, const Tensors& destinations, Flattened<Tensor>& results,
             Copier& copier, Side side) {
  auto result = results.tensors.begin();
  for (size_t index = 0; index < outputs.size(); ++index) {
    if (side == Side::Device && results.structures[index].content != Content::Numbers)
      fail("a run on a device's arrays cannot give strings or maps; give it the host's arrays");
    for (size_t i = 0; i < results.structures[index].count; ++i, ++result) {
      if (!destinations.empty() && is_given(destinations[index])) {
        fill(outputs[index], destinations[index], *result, copier);
      } else {
        copier.make_sole_owner(*result, side);
      }
    }
  }
}

}  // namespace kiln::driver
