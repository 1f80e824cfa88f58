#include "targets/cpu/kernels/block_matmul.h"

#include <algorithm>

#include "targets/cpu/code/narrow.h"
#include "targets/cpu/kernels/panels.h"
#include "targets/cpu/kernels/quantized_rows.h"
#include "targets/cpu/kernels/register_tile.h"
#include "targets/cpu/kernels/tile.h"

namespace kiln::cpu {
namespace {

constexpr int64_t kGroup = BlockMatMul::kGroup;
constexpr int64_t kLineBytes = kGroup * BlockMatMul::kWordBytes;
constexpr int64_t kMaxTilesInBlock = 12;
// The products of so many 4-bit weights, in pairs, can be summed in i16.
constexpr int64_t kDepthOfTurn = 32;

using TileVals = std::vector<std::vector<Val>>;  // by row and vector

// A block is some rows, rounded to bytes once. Each tile sums one block of the depth in integers,
// and then adds that, scaled, to its floats.
class BlockMatMulEmitter final : public BlockEmitter {
 public:
  explicit BlockMatMulEmitter(Kernel& kernel)
      : k_(kernel),
        op_(*kernel.fusion().anchor->as<BlockMatMul>()),
        lanes_(kernel.machine().lanes()),
        width_(std::max<int64_t>(int64_t{2} * lanes_, kGroup)),
        tile_rows_(
            static_cast<int>((kernel.machine().vector_registers >= 32 ? 12 : 8) * lanes_ / width_)),
        row_axes_(all_axes(static_cast<int>(kernel.fusion().shape.size()) - 1)),
        rows_(element_count(permuted(kernel.fusion().shape, row_axes_))),
        blocks_(operand(BlockMatMul::kScales).shape[1].constant()),
        block_rows_(even_block_tiles(rows_, tile_rows_, kMaxTilesInBlock) * tile_rows_),
        offset_(kernel.machine().byte_products == DType::I8 && op_.bits == 8 ? 128 : 0),
        quantized_(kernel, block_rows_, op_.has_zero_points ? 1 : offset_ - (1 << (op_.bits - 1))),
        start_(kernel, {static_cast<int>(row_axes_.size())}) {}

  Work work() const override {
    const Dim terms = rows_ * blocks_ * op_.block * op_.columns;
    // Even one row waits for its weights to come from memory.
    return {{ceil_div(rows_, block_rows_)}, ceil_div(terms, lanes_), 2 * terms};
  }

  Dim panels() const override { return ceil_div(op_.columns, width_); }

  void begin(const Region& block) override {
    first_row_ = block[0] * k_.size(block_rows_);
    row_count_ = no_more_than(k_.size(block_rows_), k_.size(rows_) - first_row_);
  }

  void stage() override {
    const View& x = operand(BlockMatMul::kRows);
    k_.loop(row_count_, [&](Val row) {
      quantized_.fill(row, k_.address(x) + k_.offset(x, x.shape, row_axes_, first_row_ + row));
    });
  }

  // The last one or two rows are not worth a whole tile.
  void emit(Val panel) override {
    with_columns_of(k_, panel, op_.columns, width_, [&](const std::vector<Lanes>& columns) {
      const Val tiled =
          quotient(row_count_ + (tile_rows_ - 1 - tile_rows_ / 3), tile_rows_) * tile_rows_;
      k_.loop(0, tiled, tile_rows_, [&](Val row) { emit_tile(row, tile_rows_, panel, columns); });
      k_.loop(tiled, row_count_, 1, [&](Val row) { emit_tile(row, 1, panel, columns); });
    });
  }

 private:
  // Where a tile's operands are, for one block of the depth.
  struct Cursor {
    Val rows;
    Val weights;
    Val line;  // of the scales and zero points
  };

  const View& operand(size_t index) const { return k_.operands().views[index]; }

  int64_t group_bytes() const { return blocks_ * op_.words_in_block() * kLineBytes; }

  void emit_tile(Val row, int rows, Val panel, const std::vector<Lanes>& columns) {
    const int vectors = static_cast<int>(columns.size());
    const auto totals =
        tile_vars(rows, vectors, [&](int, int) { return k_.typed(0, DType::F32, lanes_); });
    const Val first_line = panel * (width_ / kGroup * blocks_);
    const Val first_row = quantized_.address(row);
    k_.loop(blocks_, [&](Val block) {
      const Val line = first_line + block;
      const Val weights =
          k_.address(operand(BlockMatMul::kWeights)) + line * (op_.words_in_block() * kLineBytes);
      add_block(totals, {first_row + block * quantized_.block_bytes(), weights, line});
    });
    Tile tile{TileVals(rows), row_count_ - row, panel * width_, columns};
    for (int r = 0; r < rows; ++r) {
      for (const Var& total : totals[r]) tile.values[r].push_back(total.get());
    }
    finish_tile(k_, tile, k_.fusion().anchor->output(), kMaxSize,
                [&](Val r) { return start_.at(row_axes_, first_row_ + row + r); });
  }

  Val row_of(const Cursor& cursor, int row) const {
    return cursor.rows + row * quantized_.row_bytes();
  }

  Val address_in_line(BlockMatMul::Operand index, const Cursor& cursor, int64_t column) const {
    const int64_t bytes = size_of(operand(index).dtype());
    return k_.address(operand(index)) + cursor.line * (kGroup * bytes) +
           (column / kGroup * blocks_ * kGroup + column % kGroup) * bytes;
  }

  Val load_line(BlockMatMul::Operand index, const Cursor& cursor, int64_t vector) const {
    return k_.load(operand(index).dtype(), address_in_line(index, cursor, vector * lanes_),
                   {lanes_});
  }

  void add_block(const TileVars& totals, const Cursor& cursor) {
    const int rows = static_cast<int>(totals.size());
    const int vectors = static_cast<int>(totals[0].size());
    // The sums start with what makes up for the zero points.
    const auto sums = tile_vars(rows, vectors, [&](int r, int v) {
      const Val sum = splat(quantized_.sum(row_of(cursor, r)), lanes_);
      if (!op_.has_zero_points) return sum;
      return sum * (offset_ - convert(load_line(BlockMatMul::kZeroPoints, cursor, v), DType::I32));
    });
    const int64_t turn = op_.block % kDepthOfTurn == 0 ? kDepthOfTurn : kDepthOfTurn / 2;
    k_.loop(0, op_.block, turn, [&](Val first) {
      add_products(sums, {cursor.rows + first, cursor.weights + first * (kGroup * op_.bits / 8)},
                   turn);
    });
    for (int v = 0; v < vectors; ++v) {
      if (v * lanes_ % kGroup == 0)
        k_.prefetch(address_in_line(BlockMatMul::kScales, cursor, width_ + int64_t{v} * lanes_));
      const Val scales = to_f32(k_.machine(), load_line(BlockMatMul::kScales, cursor, v));
      for (int r = 0; r < rows; ++r) {
        const Val scale = scales * quantized_.scale(row_of(cursor, r));
        totals[r][v].set(
            multiply_add(convert(sums[r][v].get(), DType::F32), scale, totals[r][v].get()));
      }
    }
    k_.keep_order();
  }

  // Four steps of the depth in each lane. It fetches the same line of the next panel.
  Val load_weights(const Cursor& cursor, int64_t step, int64_t vector) const {
    const int64_t column = vector * lanes_;
    const Val address =
        cursor.weights + (column / kGroup * group_bytes() + step * op_.bits / 32 * kLineBytes +
                          column % kGroup * BlockMatMul::kWordBytes);
    const bool is_high = op_.bits == 4 && step % 8 != 0;
    if (column % kGroup == 0 && !is_high) k_.prefetch(address + width_ / kGroup * group_bytes());
    Val words = k_.load(DType::I32, address, {lanes_});
    if (op_.bits == 4) words = (is_high ? words >> 4 : words) & 0x0f0f0f0f;
    const Val bytes = regrouped(words, k_.machine().byte_products.value_or(DType::U8));
    return offset_ == 0 ? bytes : bytes ^ -offset_;
  }

  void add_products(const TileVars& sums, const Cursor& cursor, int64_t depth) {
    const Machine& machine = k_.machine();
    const bool sums_pairs = !machine.byte_products && op_.bits == 4;
    TileVals pairs(sums.size(), std::vector<Val>(sums[0].size()));
    for (int64_t step = 0; step < depth; step += 4) {
      std::vector<Val> weights(sums[0].size());
      for (size_t v = 0; v < weights.size(); ++v)
        weights[v] = load_weights(cursor, step, static_cast<int64_t>(v));
      for (int r = 0; r < std::ssize(sums); ++r) {
        const Val x =
            regrouped(splat(k_.load(DType::I32, row_of(cursor, r) + step), lanes_), DType::I8);
        for (size_t v = 0; v < weights.size(); ++v) {
          if (sums_pairs) {
            pairs[r][v] = pairs[r][v] + byte_pair_products(machine, weights[v], x);
          } else {
            sums[r][v].set(dot_product(machine, sums[r][v].get(), weights[v], x));
          }
        }
      }
      k_.keep_order();
    }
    for (size_t r = 0; r < sums.size() && sums_pairs; ++r) {
      for (size_t v = 0; v < sums[r].size(); ++v) {
        sums[r][v].set(dot_product(machine, sums[r][v].get(), pairs[r][v],
                                   k_.typed(1, DType::I16, 2 * lanes_)));
      }
    }
  }

  Kernel& k_;
  const BlockMatMul& op_;
  int lanes_;
  int64_t width_;  // of a panel
  int tile_rows_;
  Axes row_axes_;
  Dim rows_;
  int64_t blocks_;  // of the depth
  Dim block_rows_;
  int offset_;  // taken from each weight, where the instruction needs it signed
  QuantizedRows quantized_;
  Expression start_;
  Val first_row_;
  Val row_count_;
};

}  // namespace

AnyEmitter BlockMatMulConfig::emitter(Kernel& k) { return std::make_unique<BlockMatMulEmitter>(k); }

}  // namespace kiln::cpu
