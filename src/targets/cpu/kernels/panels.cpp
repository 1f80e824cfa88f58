#include "targets/cpu/kernels/panels.h"

#include <algorithm>

#include "base/format.h"
#include "ir/deferred.h"
#include "ops/halves.h"
#include "targets/cpu/denormals.h"

namespace kiln::cpu {
namespace {

// Calls `visit` for each panel in turn, with each position along the depth, the address of the
// panel's first element there, and its number of columns.
template <class Element, class Visit>
void for_each_line(const RightOperand& operand, int64_t width, Visit visit) {
  const View& view = operand.view;
  const Element* source = view.buffer->contents.data<Element>() + view.offset.constant();
  const Sizes depth_offsets = offsets_along(view, operand.depth_axes);
  const int64_t columns = operand.columns().constant();
  const int64_t stride = view.strides[operand.column_axis].constant();
  int64_t panel = 0;
  for (const int64_t batch_offset : offsets_along(view, operand.batch_axes)) {
    for (int64_t first = 0; first < columns; first += width, ++panel) {
      for (int64_t depth = 0; depth < std::ssize(depth_offsets); ++depth) {
        visit(panel, depth, source + batch_offset + depth_offsets[depth] + first * stride, stride,
              std::min(width, columns - first));
      }
    }
  }
}

// A float that is packed into integers becomes the bits of a bf16.
template <class To, class From>
To packed_element(From x) {
  if constexpr (std::is_floating_point_v<To>) {
    return flushed(x);
  } else if constexpr (std::is_floating_point_v<From>) {
    return f32_to_bf16(x);
  } else {
    return x;  // NOLINT(bugprone-signed-char-misuse): these are numbers
  }
}

template <class From, class To, int64_t kGroup = std::max<int64_t>(4 / sizeof(To), 1),
          To (*convert)(From) = packed_element<To, From>>
void copy_panels(const RightOperand& operand, int64_t width, Tensor& packed) {
  const int64_t steps = packed.sizes()[1];
  for_each_line<From>(
      operand, width,
      [&](int64_t panel, int64_t depth, const From* line, int64_t stride, int64_t count) {
        To* out = packed.mutable_data<To>() + (panel * steps + depth / kGroup) * width * kGroup;
        if (depth % kGroup == 0)
          std::fill(out + (kGroup == 1 ? count : 0), out + width * kGroup, 0);
        out += depth % kGroup;
        for (int64_t i = 0; i < count; ++i) out[i * kGroup] = convert(line[i * stride]);
      });
}

template <class Element>
void sum_columns(const RightOperand& operand, int64_t width, int32_t* sums) {
  for_each_line<Element>(
      operand, width,
      [&](int64_t panel, int64_t, const Element* line, int64_t stride, int64_t count) {
        for (int64_t i = 0; i < count; ++i) sums[panel * width + i] += line[i * stride];
      });
}

using CopyPanels = void (*)(const RightOperand&, int64_t width, Tensor& packed);

CopyPanels copier_for(DType from, const Arithmetic& arithmetic) {
  if (arithmetic.widens_floats()) {
    return arithmetic.right == DType::F16 ? copy_panels<float, uint16_t, 1, exact_f16>
                                          : copy_panels<float, uint16_t, 1, exact_bf16>;
  }
  switch (size_of(arithmetic.right)) {
    case 1:
      return arithmetic.group() == 2 ? copy_panels<int8_t, int8_t, 2> : copy_panels<int8_t, int8_t>;
    case 2:
      if (from == DType::F32) return copy_panels<float, uint16_t>;
      return from == DType::I8 ? copy_panels<int8_t, int16_t> : copy_panels<int16_t, int16_t>;
    case 4: return from == DType::F32 ? copy_panels<float, float> : copy_panels<uint32_t, uint32_t>;
    default: return copy_panels<uint64_t, uint64_t>;
  }
}

std::string spell(const RightOperand& operand) {
  const View& view = operand.view;
  return format("{}; {}; {}", spell_layout(view, operand.batch_axes),
                spell_layout(view, operand.depth_axes), spell_layout(view, {operand.column_axis}));
}

// Two vectors of 16-bit elements, as one of 32 bits with those of `low` in the low halves.
Val paired(Val low, Val high) {
  const auto bits = [](Val x) { return convert(reinterpret(x, DType::U16), DType::U32); };
  return bits(low) | (bits(high) << 16);
}

}  // namespace

Sizes offsets_along(const View& view, const Axes& axes) {
  Sizes offsets{0};
  for (const int axis : axes) {
    Sizes finer;
    for (const int64_t offset : offsets) {
      for (int64_t i = 0; i < view.shape[axis].constant(); ++i) {
        finer.push_back(offset + i * view.strides[axis].constant());
      }
    }
    offsets = std::move(finer);
  }
  return offsets;
}

Recipe panels_recipe(const RightOperand& operand, int64_t width, const Arithmetic& arithmetic) {
  constexpr int64_t kMinRunOfColumns = 256;  // worth reading from a row of the file
  const int64_t columns = operand.columns().constant();
  const auto write = [=, copy = copier_for(operand.view.dtype(), arithmetic)](const Part& panels,
                                                                              Tensor& out) {
    RightOperand part = operand;
    const int64_t first = panels.start * width;
    part.view = read_slice(operand.view, operand.column_axis, first,
                           std::min(panels.count * width, columns - first));
    copy(part, width, out);
  };
  Recipe recipe{"panels of " + spell(operand), {flat_contents(operand.view)}, write};
  if (operand.batches() == 1) recipe.parts = Recipe::Parts::Leading;
  if (operand.view.is_contiguous(operand.column_axis))
    recipe.min_rows = std::max<int64_t>(kMinRunOfColumns / width, 1);
  return recipe;
}

View pack_panels(const RightOperand& operand, int64_t width, const Arithmetic& arithmetic) {
  const int group = arithmetic.group();
  const Shape shape{operand.batches() * ceil_div(operand.columns(), width),
                    ceil_div(operand.depth(), group), width, group};
  return constant_view(
      deferred(arithmetic.right, to_sizes(shape), panels_recipe(operand, width, arithmetic)));
}

View column_sums(const RightOperand& operand, int64_t width) {
  const auto write = [=](const Part& /*all*/, Tensor& sums) {
    RightOperand in_memory = operand;
    in_memory.view = read_all(operand.view);
    auto* first = sums.mutable_data<int32_t>();
    std::fill_n(first, sums.count(), 0);
    (operand.view.dtype() == DType::I8 ? sum_columns<int8_t> : sum_columns<int16_t>)(in_memory,
                                                                                     width, first);
  };
  const Shape shape{operand.batches(), ceil_div(operand.columns(), width), width};
  return constant_view(
      deferred(DType::I32, to_sizes(shape),
               {"column sums of " + spell(operand), {flat_contents(operand.view)}, write}));
}

void with_columns_of(Kernel& k, Val panel, const Dim& count, int64_t width,
                     const std::function<void(const std::vector<Lanes>&)>& body) {
  const int lanes = k.machine().lanes();
  const Dim left_over = floor_mod(count, width);
  const auto whole = [&] { body(std::vector(width / lanes, Lanes{lanes})); };
  const auto last = [&] {
    std::vector<Lanes> columns;
    for (int64_t first = 0; first < std::min(left_over.upper(), width); first += lanes) {
      columns.push_back({lanes, k.size(min(left_over - first, lanes))});
    }
    body(columns);
  };
  if (left_over == 0) return whole();
  if (count.upper() < width) return last();
  k.when(panel < k.size(floor_div(count, width)), whole, last);
}

void emit_pack_panel(Kernel& k, const RightOperand& operand, const Encoding& encoding,
                     const Arithmetic& arithmetic, Val batch, Val first_column,
                     const std::vector<Lanes>& columns, int64_t width, Val destination) {
  const View& view = operand.view;
  const int64_t bytes = size_of(arithmetic.sum);
  const int group = arithmetic.group();
  const Val stride = k.stride(view, operand.column_axis);
  const Val corner = k.address(view) + k.offset(view, view.shape, operand.batch_axes, batch) +
                     first_column * stride;
  // Past the `existing` elements of its group, a step has zeros.
  const auto pack_step = [&](Val step, int existing) {
    int64_t column = 0;
    for (const Lanes& lanes : columns) {
      const auto load = [&](int i) {
        if (i >= existing) return k.typed(0, arithmetic.right, lanes.width);
        const Val line = corner + k.offset(view, view.shape, operand.depth_axes, step * group + i);
        return encoding.as_operand(
            k.load_strided(view.dtype(), line + stride * column, stride, lanes), arithmetic.right);
      };
      k.store(destination + step * (width * bytes) + column * bytes,
              group == 1 ? load(0) : paired(load(0), load(1)), {lanes.width});
      column += lanes.width;
    }
  };
  const Val whole = k.size(floor_div(operand.depth(), group));
  k.loop(whole, [&](Val step) { pack_step(step, group); });
  k.when(k.size(floor_mod(operand.depth(), group)) > 0, [&] { pack_step(whole, 1); });
}

}  // namespace kiln::cpu
