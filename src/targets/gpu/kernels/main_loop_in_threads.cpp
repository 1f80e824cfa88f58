#include <algorithm>

#include "targets/gpu/kernels/main_loop.h"
#include "targets/gpu/source/functions.h"

namespace kiln::gpu {
namespace {

constexpr int kRun = 4;  // neighbours that a thread reads from local memory at once

// Each thread keeps a few runs of rows times a few runs of columns. The next step's operands wait
// in registers while this step's are multiplied.
class InThreads final : public MainLoop {
 public:
  InThreads(Kernel& k, const TileOperands& operands)
      : k_(k),
        in_(operands),
        tile_(operands.tile),
        left_(local_tile(tile_.rows)),
        right_(local_tile(tile_.columns)),
        sums_(zeros(tile_.part_rows * tile_.part_columns)) {}

  std::vector<SumRun> sums() const override {
    std::vector<SumRun> runs;
    for (int j = 0; j < tile_.part_columns; j += kRun) {
      for (int i = 0; i < tile_.part_rows; ++i) {
        const auto first = sums_.begin() + (i * tile_.part_columns + j);
        runs.push_back(
            {row_of_run(i / kRun) + i % kRun, column_of_run(j / kRun), {first, first + kRun}});
      }
    }
    return runs;
  }

  void write(const std::function<void()>& meanwhile) override {
    const Lanes next_left = zeros(in_.left.count());
    const Lanes next_right = zeros(in_.right.count());
    if (in_.has_weights) fetch(in_.right, 0, next_right);
    k_.await_inputs();
    if (!in_.has_weights) fetch(in_.right, 0, next_right);
    fetch(in_.left, 0, next_left);
    meanwhile();
    k_.loop(0, in_.steps, 1, 1, [&](const Term& step) {
      k_.barrier();
      in_.left.put(next_left, left_);
      in_.right.put(next_right, right_);
      k_.barrier();
      fetch(in_.left, step + 1, next_left);
      fetch(in_.right, step + 1, next_right);
      const int count = tile_.depth / tile_.slices;
      k_.loop(0, count, 1, std::min(count, 8),
              [&](const Term& i) { add_outer_product(in_.slice * count + i); });
    });
  }

 private:
  LocalTile local_tile(int rows) const {
    const int pitch = rows + tile_.padding();
    return {k_.local(in_.dtype, int64_t{tile_.depth} * pitch), 1, pitch};
  }

  Lanes zeros(int count) const {
    Lanes variables(count, 0);
    for (Term& variable : variables) variable = k_.variable(in_.dtype, 0);
    return variables;
  }

  void fetch(const TileReader& from, const Term& step, const Lanes& to) {
    k_.when(step < in_.steps, [&] {
      const Lanes elements = from.fetch(in_.depth_at(step));
      for (size_t i = 0; i < to.size(); ++i) k_.line("$ = $;", to[i], elements[i]);
    });
  }

  // A thread's runs lie apart, so that those of neighbouring threads lie together.
  Term row_of_run(int run) const {
    return (in_.down + run * (tile_.rows / tile_.part_rows)) * kRun;
  }
  Term column_of_run(int run) const {
    return (in_.across + run * (tile_.columns / tile_.part_columns)) * kRun;
  }

  void add_outer_product(const Term& depth) {
    std::vector<Lanes> a(tile_.part_rows / kRun);
    std::vector<Lanes> b(tile_.part_columns / kRun);
    for (int run = 0; run < a.size(); ++run)
      a[run] = k_.load(left_.at(row_of_run(run), depth), kRun);
    for (int run = 0; run < b.size(); ++run)
      b[run] = k_.load(right_.at(column_of_run(run), depth), kRun);
    for (int i = 0; i < tile_.part_rows; ++i) {
      for (int j = 0; j < tile_.part_columns; ++j) {
        const Term& sum = sums_[i * tile_.part_columns + j];
        k_.line("$ = $;", sum,
                multiply_add(in_.dtype, a[i / kRun][i % kRun], b[j / kRun][j % kRun], sum));
      }
    }
  }

  Kernel& k_;
  const TileOperands& in_;
  const Tile& tile_;
  LocalTile left_;
  LocalTile right_;
  Lanes sums_;
};

}  // namespace

std::unique_ptr<MainLoop> main_loop_in_threads(Kernel& k, const TileOperands& operands) {
  return std::make_unique<InThreads>(k, operands);
}

}  // namespace kiln::gpu
