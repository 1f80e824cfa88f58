#pragma once

#include "ops/block_matmul.h"
#include "ops/weight_only_matmul.h"
#include "targets/gpu/source/kernel.h"

namespace kiln::gpu {

// The quantised right operand of a product, in the layout of a BlockMatMul: a word holds 4 or 8
// successive weights of one column, and the words of 16 columns lie side by side.
struct PackedWeights {
  static constexpr int kGroup = BlockMatMul::kGroup;
  static constexpr int kBlockMultiple = 8;  // so that no word has weights of two blocks

  // As it is loaded: each term is a u32. Any arithmetic on it waits for the memory.
  struct Word {
    Term quants;
    Term scale;
    Term zero_point;
  };

  int bits;
  int64_t block;
  int64_t columns;
  View quants;
  View scales;
  std::optional<View> zero_points;
  int zero_point;              // of all, without those
  std::optional<View> levels;  // what 4-bit values stand for, if not for integers

  int values_in_word() const { return 8 * BlockMatMul::kWordBytes / bits; }
  int64_t words() const { return quants.shape[1].constant(); }  // of one column

  // The variables for one word, and what fills them: word `index` of each of some neighbouring
  // columns. Unless `is_inside`, it reads nothing, and the weights are zeros.
  Word declare(Kernel& k) const;
  void load(Kernel& k, std::span<const Word> to, const Term& first_column, const Term& index,
            const Term& is_inside) const;

  // A weight is the product of these two.
  Lanes unscaled(Kernel& k, const Word& word) const;
  Term scale(Kernel& k, const Word& word) const;
};

// `operands` are those of the primitive. A BlockMatMul's stay as they are, so an embedding that is
// gathered from them needs no second copy.
PackedWeights packed_weights(const BlockMatMul& op, const std::vector<View>& operands);
PackedWeights packed_weights(const WeightOnlyMatMul& op, const std::vector<View>& operands);

}  // namespace kiln::gpu
