#include "targets/cpu/kernels/coded_panels.h"

#include <algorithm>
#include <cstring>

namespace kiln::cpu {
namespace {

constexpr DType kFloat = DType::F32;
constexpr int64_t kFloatBytes = 4;

constexpr int64_t kStepsInTurn = 8;
constexpr int64_t kPrefetchDistance = 2048;
// Decoding takes so long that these hide the latency of a multiply-add.
constexpr int kSumsInFlight = 4;

using Sums = std::vector<std::vector<Var>>;  // by row and vector

Sums zeros(Kernel& k, size_t rows, int vectors) {
  Sums sums(rows);
  for (std::vector<Var>& row : sums) {
    for (int v = 0; v < vectors; ++v) row.emplace_back(k.typed(0, kFloat, k.machine().lanes()));
  }
  return sums;
}

}  // namespace

CodedPanels::CodedPanels(Kernel& kernel, const CodedWeights& weights, int64_t width)
    : k_(kernel),
      weights_(weights),
      format_(weights.format),
      lanes_(kernel.machine().lanes()),
      width_(width),
      has_zero_points_(weights.zero_points.count() > 1),
      header_bytes_(width * (kFloatBytes + (has_zero_points_ ? 1 : 0))),
      panel_bytes_(format_.blocks() * header_bytes_ + format_.bytes_for(format_.depth) * width),
      start_(kernel.address(constant_view(pack()))) {}

Tensor CodedPanels::pack() const {
  const int64_t columns = weights_.codes.sizes()[1];
  const int64_t panels = (columns + width_ - 1) / width_;
  Tensor packed = k_.context().weights.allocate(DType::U8, {panels, panel_bytes_});
  std::byte* out = packed.mutable_data();
  for (int64_t first = 0; first < columns; first += width_) {
    const auto add_line = [&](const Tensor& matrix, int64_t row) {
      const int64_t bytes = size_of(matrix.dtype());
      const int64_t filled = std::min(width_, columns - first) * bytes;
      std::memcpy(out, matrix.data() + (row * columns + first) * bytes, filled);
      std::memset(out + filled, 0, width_ * bytes - filled);
      out += width_ * bytes;
    };
    int64_t line = 0;
    for (int64_t block = 0; block < format_.blocks(); ++block) {
      add_line(weights_.scales, block);
      if (has_zero_points_) add_line(weights_.zero_points, block);
      const int64_t end = format_.bytes_for(std::min((block + 1) * format_.block, format_.depth));
      for (; line < end; ++line) add_line(weights_.codes, line);
    }
  }
  return packed;
}

Val CodedPanels::load_bytes(Val line, int vector) const {
  return convert(k_.load(DType::U8, line + vector * lanes_, {lanes_}), DType::I32);
}

Val CodedPanels::scales(const Block& block, int vector) const {
  return k_.load(kFloat, block.address + kFloatBytes * vector * lanes_, {lanes_});
}

void CodedPanels::for_each_block(Val panel, const std::function<void(const Block&)>& body) const {
  const int64_t block_bytes = header_bytes_ + format_.bytes_for(format_.block) * width_;
  const auto visit = [&](Val index, int64_t steps) {
    body({start_ + panel * panel_bytes_ + index * block_bytes, index * format_.block, steps});
  };
  const int64_t whole = format_.depth / format_.block;
  k_.loop(whole, [&](Val index) { visit(index, format_.block); });
  if (whole < format_.blocks()) visit(whole, format_.depth % format_.block);
}

void CodedPanels::for_each_step(const Block& block, int vectors, const StepVisitor& body) const {
  std::vector<Val> zero_points(vectors, *weights_.zero_points.data<uint8_t>());
  for (int v = 0; v < vectors && has_zero_points_; ++v) {
    zero_points[v] = load_bytes(block.address + width_ * kFloatBytes, v);
  }
  const int64_t turn_bytes = format_.bytes_for(kStepsInTurn) * width_;
  const auto emit_turn = [&](Val index, int64_t steps) {
    const Val lines = block.address + header_bytes_ + index * turn_bytes;
    for (int64_t i = 0; i < turn_bytes; i += kCacheLineBytes) {
      k_.prefetch(lines + (kPrefetchDistance + i));
    }
    std::vector<Val> bytes(vectors);
    std::vector<Val> codes(vectors);
    for (int64_t i = 0; i < steps; ++i) {
      const bool is_first = i % format_.codes_in_byte() == 0;
      for (int v = 0; v < vectors; ++v) {
        if (is_first) bytes[v] = load_bytes(lines + format_.bytes_for(i) * width_, v);
        const Val code = format_.bits == 8 ? bytes[v] : is_first ? bytes[v] & 15 : bytes[v] >> 4;
        codes[v] = convert(code - zero_points[v], kFloat);
      }
      body(block.first_step + index * kStepsInTurn, i, codes);
      k_.keep_order();
    }
  };
  const int64_t whole = block.steps / kStepsInTurn;
  k_.loop(whole, [&](Val index) { emit_turn(index, kStepsInTurn); });
  if (block.steps % kStepsInTurn != 0) emit_turn(whole, block.steps % kStepsInTurn);
}

void CodedPanels::unpack(Val panel, int vectors, Val destination) const {
  for_each_block(panel, [&](const Block& block) {
    std::vector<Val> scale(vectors);
    for (int v = 0; v < vectors; ++v) scale[v] = scales(block, v);
    for_each_step(block, vectors, [&](Val first, int64_t i, const std::vector<Val>& codes) {
      const Val lines = destination + first * (width_ * kFloatBytes);
      for (int v = 0; v < vectors; ++v) {
        k_.store(lines + (i * width_ + int64_t{v} * lanes_) * kFloatBytes, codes[v] * scale[v],
                 {lanes_});
      }
    });
  });
}

std::vector<std::vector<Val>> CodedPanels::multiply(const std::vector<Val>& rows, Val panel,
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
    for_each_step(block, vectors, [&](Val first, int64_t i, const std::vector<Val>& codes) {
      for_each_sum([&](size_t r, int v) {
        const Val x = k_.load(kFloat, rows[r] + first * kFloatBytes + i * kFloatBytes);
        const Var& sum = sets[i % sets.size()][r][v];
        sum.set(multiply_add(x, codes[v], sum.get()));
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
