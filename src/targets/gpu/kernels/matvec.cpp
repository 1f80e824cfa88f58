#include "targets/gpu/kernels/matvec.h"

#include <algorithm>
#include <bit>

#include "targets/gpu/source/functions.h"

namespace kiln::gpu {
namespace {

constexpr int kGroup = PackedWeights::kGroup;
constexpr int kColumns = kVectorBytes / BlockMatMul::kWordBytes;  // of one thread, in one load
constexpr int kAcross = kGroup / kColumns;                        // threads with the same depth
constexpr int kLastShares = 8;  // of the depth, which the epilogue's threads add up
// On a multiprocessor, so that some wait for memory while others compute.
constexpr int kResidentThreads = 512;

// A thread loads a word of each of its columns at a turn, and a round's turns before it uses any.
struct Sharing {
  int slices;  // of the depth
  int turns;
  int64_t rounds;
};

Sharing share_out(const Machine& machine, const PackedWeights& weights) {
  const int max_slices =
      static_cast<int>(std::bit_floor<unsigned>(std::min(machine.max_threads, 256) / kAcross));
  const bool has_spare_registers =
      machine.max_registers > 128 && !weights.zero_points && !weights.levels;
  const int max_turns = has_spare_registers ? 8 : 4;
  // Where the groups are enough to fill the device, more threads would only have more to add up.
  const auto is_enough = [&](int slices) {
    const int64_t threads = weights.quants.shape[0].constant() * slices * kAcross;
    return weights.words() <=
           slices *
               (threads >= int64_t{kResidentThreads} * machine.multiprocessors ? max_turns : 1);
  };
  int slices = std::min(kLastShares, max_slices);
  while (slices < max_slices && !is_enough(slices)) slices *= 2;
  const int64_t rounds = ceil_div(weights.words(), slices * max_turns).constant();
  return {slices, static_cast<int>(ceil_div(weights.words(), slices * rounds).constant()), rounds};
}

class MatvecWriter {
 public:
  MatvecWriter(Kernel& k, const Matrix& left, const PackedWeights& weights)
      : k_(k), left_(left), weights_(weights), sharing_(share_out(k.machine(), weights)) {}

  void write(const Destination& result) {
    // The rows of one group of columns run together, and so share its weights in the cache.
    const Shape grid = {weights_.quants.shape[0], result.rows};
    k_.set_grid(element_count(grid), sharing_.slices * kAcross);
    k_.leave_room_for(kResidentThreads / k_.threads());
    const Lanes position = k_.coordinates("GROUP", grid);
    const Term first_column = k_.let(position[0] * kGroup);
    column_ = k_.let(first_column + Term("THREAD") % kAcross * kColumns);
    for (int i = 0; i < sharing_.turns * kColumns; ++i) words_.push_back(weights_.declare(k_));
    for (int i = 0; i < kColumns; ++i) sums_.push_back(k_.variable(DType::F32, 0));

    load_weights(0);
    Epilogue epilogue(k_, result, {0, position[1], first_column, 1, kGroup});
    k_.await_inputs();
    epilogue.load_inputs();
    const Matrix::Row row = left_.row(k_, 0, position[1]);
    k_.repeat(sharing_.rounds, 1, [&](const Term& round) {
      for (int turn = 0; turn < sharing_.turns; ++turn) accumulate(row, round, turn);
      k_.when(round + 1 < sharing_.rounds, [&] { load_weights(round + 1); });
    });
    finish(epilogue);
  }

 private:
  Term word_at(const Term& round, int turn) const {
    return k_.let(Term("THREAD") / kAcross + (round * sharing_.turns + turn) * sharing_.slices);
  }
  int64_t words_walked() const { return sharing_.rounds * sharing_.turns * sharing_.slices; }
  std::span<const PackedWeights::Word> words_of(int turn) const {
    return std::span(words_).subspan(size_t{kColumns} * turn, kColumns);
  }

  // Even where every word exists they have a condition, since ptxas moves plain loads of constants
  // to after the wait for the inputs.
  void load_weights(const Term& round) {
    for (int turn = 0; turn < sharing_.turns; ++turn) {
      const Term index = word_at(round, turn);
      weights_.load(k_, words_of(turn), column_, index, index < weights_.words());
    }
  }

  Lanes load_row(const Matrix::Row& row, const Term& word) {
    const int count = weights_.values_in_word();
    const int width = left_.runs_along_depth ? std::min(left_.width, count) : 1;
    Lanes x;
    for (int i = 0; i < count; i += width) {
      const Term depth = k_.let(word * count + i);
      const Term is_inside =
          left_.depth == words_walked() * count ? 1 : depth < k_.size(left_.depth);
      for (const Term& element :
           k_.load(k_.pointer(left_.view) + row(depth).offset, width, is_inside))
        x.push_back(k_.let(DType::F32, element));
    }
    return x;
  }

  void accumulate(const Matrix::Row& row, const Term& round, int turn) {
    const Lanes x = load_row(row, word_at(round, turn));
    for (int column = 0; column < kColumns; ++column) {
      const PackedWeights::Word& word = words_of(turn)[column];
      const Lanes unscaled = weights_.unscaled(k_, word);
      Term dot = x[0] * unscaled[0];
      for (size_t i = 1; i < x.size(); ++i) dot = multiply_add(DType::F32, x[i], unscaled[i], dot);
      k_.line("$ = $;", sums_[column],
              multiply_add(DType::F32, dot, weights_.scale(k_, word), sums_[column]));
    }
  }

  // Of `count` rows of the board, which lie `step` apart.
  Lanes add_rows(const Pointer& first, int count, int step, int width) {
    Lanes total = k_.load(first, width);
    for (int row = 1; row < count; ++row) {
      const Lanes x = k_.load(first + row * step * kGroup, width);
      for (int i = 0; i < width; ++i) total[i] = k_.let(DType::F32, total[i] + x[i]);
    }
    return total;
  }

  // Adds up the slices' sums in two stages, always in the same order.
  void finish(Epilogue& epilogue) {
    const Pointer board = k_.local(DType::F32, int64_t{sharing_.slices} * kGroup);
    const Pointer mine = board + Term("THREAD") * kColumns;
    const int shares = std::min(sharing_.slices, kLastShares);
    k_.store(mine, sums_);
    k_.barrier();
    if (shares < sharing_.slices) {
      k_.when(Term("THREAD") < shares * kAcross,
              [&] { k_.store(mine, add_rows(mine, sharing_.slices / shares, shares, kColumns)); });
      k_.barrier();
    }
    epilogue.store([&](const Term& /*row*/, const Term& column, int width) {
      return add_rows(board + column, shares, 1, width);
    });
  }

  Kernel& k_;
  const Matrix& left_;
  const PackedWeights& weights_;
  Sharing sharing_;
  Term column_ = 0;  // this thread's first
  std::vector<PackedWeights::Word> words_;
  Lanes sums_;
};

}  // namespace

bool has_matvec(const Machine& machine) {
  return machine.max_threads >= kAcross &&
         machine.local_bytes >= int64_t{std::min(machine.max_threads, 256)} * kColumns * 4;
}

void emit_matvec(Kernel& k, const Matrix& left, const PackedWeights& weights,
                 const Destination& result) {
  k.launch().description += " [matvec]";
  k.launch().flops = 2 * element_count(result.fusion.shape) * left.depth;
  MatvecWriter(k, left, weights).write(result);
}

}  // namespace kiln::gpu
