#include "targets/cpu/kernels/quantized_panels.h"

#include <algorithm>
#include <cstring>

#include "ir/deferred.h"
#include "targets/cpu/code/narrow.h"
#include "targets/cpu/kernels/register_tile.h"

namespace kiln::cpu {
namespace {

constexpr int64_t kStepsInTurn = 8;

// Decoding takes so long that these hide the latency of a multiply-add.
constexpr int kSumsInFlight = 4;

using Sums = TileVars;

Sums zeros(Kernel& k, size_t rows, int vectors) {
  return tile_vars(static_cast<int>(rows), vectors,
                   [&](int, int) { return k.typed(0, kFloat, k.machine().lanes()); });
}

constexpr int kMiddle = 128;

int only_zero_point(const Fusion& fusion) {
  return *fusion.anchor_input(3).buffer->contents.data<uint8_t>();
}

// `parts` are the quantised values, the scales and the zero points.
void write_panels(const QuantizedLayout& layout, const Tensors& parts, std::byte* out) {
  const WeightOnlyMatMul& format = layout.format;
  const int64_t columns = parts[0].sizes()[1];
  for (int64_t first = 0; first < columns; first += layout.width) {
    const auto add_line = [&](const Tensor& matrix, int64_t row) {
      const int64_t bytes = size_of(matrix.dtype());
      const int64_t filled = std::min(layout.width, columns - first) * bytes;
      std::memcpy(out, matrix.data() + (row * columns + first) * bytes, filled);
      std::memset(out + filled, 0, layout.width * bytes - filled);
      out += layout.width * bytes;
    };
    int64_t line = 0;
    for (int64_t block = 0; block < format.blocks(); ++block) {
      add_line(parts[1], block);
      if (layout.has_zero_points) add_line(parts[2], block);
      const int64_t end = format.bytes_for(std::min((block + 1) * format.block, format.depth));
      std::byte* const values = out;
      for (; line < end; ++line) add_line(parts[0], line);
      if (layout.is_centred)
        std::transform(values, out, values, [](std::byte x) { return x ^ std::byte{kMiddle}; });
    }
  }
}

}  // namespace

QuantizedLayout::QuantizedLayout(const Fusion& fusion, int64_t width)
    : format(*fusion.anchor->as<WeightOnlyMatMul>()),
      width(width),
      has_zero_points(element_count(fusion.anchor->input(3).shape()) != 1),
      is_centred(!has_zero_points && format.bits == 8 && only_zero_point(fusion) == kMiddle),
      header_bytes(width * (kFloatBytes + (has_zero_points ? 1 : 0))),
      panel_bytes(format.blocks() * header_bytes + format.bytes_for(format.depth) * width) {}

View pack_quantized_panels(const Fusion& fusion, int64_t width) {
  const QuantizedLayout layout(fusion, width);
  Tensors parts;
  for (const size_t input : {1, 2, 3}) parts.push_back(fusion.anchor_input(input).buffer->contents);
  const auto write = [=](const Part& /*all*/, Tensor& out) {
    write_panels(layout, {read_all(parts[0]), read_all(parts[1]), read_all(parts[2])},
                 out.mutable_data());
  };
  const Sizes sizes{ceil_div(parts[0].sizes()[1], width).constant(), layout.panel_bytes};
  return constant_view(
      deferred(DType::U8, sizes, {"panels of " + fusion.anchor->op().attributes(), parts, write}));
}

QuantizedPanels::QuantizedPanels(Kernel& kernel, Val start, int64_t width)
    : k_(kernel),
      layout_(kernel.fusion(), width),
      format_(layout_.format),
      lanes_(kernel.machine().lanes()),
      width_(width),
      start_(start) {}

Val QuantizedPanels::load_bytes(Val line, int vector) const {
  return convert(
      k_.load(layout_.is_centred ? DType::I8 : DType::U8, line + vector * lanes_, {lanes_}),
      DType::I32);
}

Val QuantizedPanels::scales(const Block& block, int vector) const {
  return k_.load(kFloat, block.address + kFloatBytes * vector * lanes_, {lanes_});
}

void QuantizedPanels::for_each_block(Val panel,
                                     const std::function<void(const Block&)>& body) const {
  const int64_t block_bytes = layout_.header_bytes + format_.bytes_for(format_.block) * width_;
  const auto visit = [&](Val index, int64_t steps) {
    body(
        {start_ + panel * layout_.panel_bytes + index * block_bytes, index * format_.block, steps});
  };
  const int64_t whole = format_.depth / format_.block;
  k_.loop(whole, [&](Val index) { visit(index, format_.block); });
  if (whole < format_.blocks()) visit(whole, format_.depth % format_.block);
}

void QuantizedPanels::for_each_step(const Block& block, int vectors,
                                    const StepVisitor& body) const {
  std::vector<Val> zero_points(vectors);
  for (int v = 0; v < vectors; ++v) {
    zero_points[v] = layout_.has_zero_points
                         ? load_bytes(block.address + width_ * kFloatBytes, v)
                         : only_zero_point(k_.fusion()) - (layout_.is_centred ? kMiddle : 0);
  }
  const int64_t turn_bytes = format_.bytes_for(kStepsInTurn) * width_;
  const auto emit_turn = [&](Val index, int64_t steps) {
    const Val lines = block.address + layout_.header_bytes + index * turn_bytes;
    for (int64_t i = 0; i < turn_bytes; i += kCacheLineBytes) {
      k_.prefetch(lines + (kStreamingDistance + i));
    }
    std::vector<Val> bytes(vectors);
    std::vector<Val> quants(vectors);
    for (int64_t i = 0; i < steps; ++i) {
      const bool is_first = i % format_.values_in_byte() == 0;
      for (int v = 0; v < vectors; ++v) {
        if (is_first) bytes[v] = load_bytes(lines + format_.bytes_for(i) * width_, v);
        const Val quant = format_.bits == 8 ? bytes[v] : is_first ? bytes[v] & 15 : bytes[v] >> 4;
        quants[v] = format_.levels.empty() ? convert(quant - zero_points[v], kFloat)
                                           : look_up(k_.machine(), format_.levels, quant);
      }
      body(block.first_step + index * kStepsInTurn, i, quants);
      k_.keep_order();
    }
  };
  const int64_t whole = block.steps / kStepsInTurn;
  k_.loop(whole, [&](Val index) { emit_turn(index, kStepsInTurn); });
  if (block.steps % kStepsInTurn != 0) emit_turn(whole, block.steps % kStepsInTurn);
}

void QuantizedPanels::unpack(Val panel, int vectors, Val destination) const {
  for_each_block(panel, [&](const Block& block) {
    std::vector<Val> scale(vectors);
    for (int v = 0; v < vectors; ++v) scale[v] = scales(block, v);
    for_each_step(block, vectors, [&](Val first, int64_t i, const std::vector<Val>& quants) {
      const Val lines = destination + first * (width_ * kFloatBytes);
      for (int v = 0; v < vectors; ++v) {
        k_.store(lines + (i * width_ + int64_t{v} * lanes_) * kFloatBytes, quants[v] * scale[v],
                 {lanes_});
      }
    });
  });
}

std::vector<std::vector<Val>> QuantizedPanels::multiply(const std::vector<Val>& rows, Val panel,
                                                        int vectors) const {
  const Sums totals = zeros(k_, rows.size(), vectors);
  const auto for_each_sum = [&](const std::function<void(size_t, int)>& body) {
    for (size_t r = 0; r < rows.size(); ++r) {
      for (int v = 0; v < vectors; ++v) body(r, v);
    }
  };
  for_each_block(panel, [&](const Block& block) {
    // A block's sums are scaled once, at its end.
    std::vector<Sums> sets(std::max<size_t>(kSumsInFlight / (rows.size() * vectors), 1));
    for (Sums& sums : sets) sums = zeros(k_, rows.size(), vectors);
    for_each_step(block, vectors, [&](Val first, int64_t i, const std::vector<Val>& quants) {
      for_each_sum([&](size_t r, int v) {
        const Val x = k_.load(kFloat, rows[r] + first * kFloatBytes + i * kFloatBytes);
        const Var& sum = sets[i % sets.size()][r][v];
        sum.set(multiply_add(x, quants[v], sum.get()));
      });
    });
    for_each_sum([&](size_t r, int v) {
      Val sum = 0;
      for (const Sums& sums : sets) sum = sum + sums[r][v].get();
      totals[r][v].set(multiply_add(sum, scales(block, v), totals[r][v].get()));
    });
  });
  std::vector<std::vector<Val>> values(rows.size());
  for_each_sum([&](size_t r, int v) { values[r].push_back(totals[r][v].get()); });
  return values;
}

}  // namespace kiln::cpu
