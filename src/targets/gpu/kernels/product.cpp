#include "targets/gpu/kernels/product.h"

#include <algorithm>

#include "base/format.h"
#include "targets/gpu/source/functions.h"

namespace kiln::gpu {
namespace {

constexpr int kRun = 4;        // neighbours that a thread reads from local memory at once
constexpr int kFragment = 16;  // the side of what the tensor cores multiply

// Which tile a work-group computes, and which share of its depth.
struct Assignment {
  Term batch;
  Term first_row;
  Term first_column;
  Term member;  // of its cluster
};

// Groups that run together take tiles side by side, and so find each other's rows in the cache.
Assignment assign(Kernel& k, const Destination& result, const Tile& tile) {
  const Shape grid = {result.batches, ceil_div(result.rows, tile.rows),
                      ceil_div(result.columns, tile.columns), tile.cluster};
  k.set_grid(element_count(grid), tile.threads(), tile.cluster);
  const Lanes position = k.coordinates("GROUP", grid);
  return {position[0], k.let(position[1] * tile.rows), k.let(position[2] * tile.columns),
          position[3]};
}

class ProductWriter {
 public:
  ProductWriter(Kernel& k, const Product& product, const Tile& tile)
      : k_(k),
        product_(product),
        tile_(tile),
        mine_(assign(k, product.destination, tile)),
        steps_(k.size(tile.steps(product.left.depth))),
        left_(reader(product.left, mine_.first_row, tile.rows)),
        right_(reader(product.right, mine_.first_column, tile.columns)),
        first_stored_row_(mine_.member * (tile.rows / tile.cluster)),
        epilogue_(k, product.destination, mine_.batch, mine_.first_row + first_stored_row_,
                  mine_.first_column, tile.rows / tile.cluster, tile.columns),
        part_(k.coordinates(
            Term("THREAD") / tile.part_threads(),
            {tile.slices, tile.rows / tile.part_rows, tile.columns / tile.part_columns})) {}

  void write() {
    finish(tile_.on_tensor_cores ? multiply_on_tensor_cores() : multiply_in_threads());
  }

 private:
  TileReader reader(const Matrix& matrix, const Term& first_row, int rows) const {
    const bool is_whole = floor_mod(matrix.depth, tile_.depth * tile_.cluster) == 0;
    return {k_, matrix, mine_.batch, first_row, rows, tile_.depth, is_whole};
  }

  Term depth_at(const Term& step) const { return (mine_.member * steps_ + step) * tile_.depth; }
  const Term& slice() const { return part_[0]; }

  // Reuses the operands' memory for a tile of sums from each slice.
  Pointer make_room_for_sums() {
    k_.barrier();
    k_.release_local();
    return k_.local(product_.dtype(), int64_t{tile_.slices} * tile_.rows * tile_.sums_pitch());
  }

  // Each thread keeps a few runs of rows times a few runs of columns. The next step's operands
  // wait in registers while this step's are multiplied.
  Pointer multiply_in_threads() {
    const DType dtype = product_.dtype();
    const int left_pitch = tile_.rows + tile_.padding();
    const int right_pitch = tile_.columns + tile_.padding();
    const Pointer left = k_.local(dtype, int64_t{tile_.depth} * left_pitch);
    const Pointer right = k_.local(dtype, int64_t{tile_.depth} * right_pitch);
    const Lanes sums = zeros(tile_.part_rows * tile_.part_columns);
    const Lanes next_left = zeros(left_.count());
    const Lanes next_right = zeros(right_.count());

    if (product_.right.is_constant()) fetch(right_, 0, next_right);
    k_.await_inputs();
    if (!product_.right.is_constant()) fetch(right_, 0, next_right);
    fetch(left_, 0, next_left);
    epilogue_.load_inputs();
    k_.loop(0, steps_, 1, 1, [&](const Term& step) {
      k_.barrier();
      left_.put(next_left, {left, 1, left_pitch});
      right_.put(next_right, {right, 1, right_pitch});
      k_.barrier();
      fetch(left_, step + 1, next_left);
      fetch(right_, step + 1, next_right);
      const int count = tile_.depth / tile_.slices;
      k_.loop(0, count, 1, std::min(count, 8), [&](const Term& i) {
        const Term depth = slice() * count + i;
        add_outer_product(sums, left + depth * left_pitch, right + depth * right_pitch);
      });
    });

    Pointer board = make_room_for_sums();
    for (int i = 0; i < tile_.part_rows; ++i) {
      const Term row = slice() * tile_.rows + row_of_run(i / kRun) + i % kRun;
      for (int j = 0; j < tile_.part_columns; j += kRun) {
        const auto first = sums.begin() + (i * tile_.part_columns + j);
        k_.store(board + (row * tile_.sums_pitch() + column_of_run(j / kRun)),
                 {first, first + kRun});
      }
    }
    return board;
  }

  Lanes zeros(int count) {
    Lanes variables;
    for (int i = 0; i < count; ++i) variables.push_back(k_.variable(product_.dtype(), 0));
    return variables;
  }

  void fetch(const TileReader& from, const Term& step, const Lanes& to) {
    k_.when(step < steps_, [&] {
      const Lanes elements = from.fetch(depth_at(step));
      for (size_t i = 0; i < to.size(); ++i) k_.line("$ = $;", to[i], elements[i]);
    });
  }

  // A thread's runs lie apart, so that those of neighbouring threads lie together.
  Term row_of_run(int run) const {
    return (part_[1] + run * (tile_.rows / tile_.part_rows)) * kRun;
  }
  Term column_of_run(int run) const {
    return (part_[2] + run * (tile_.columns / tile_.part_columns)) * kRun;
  }

  void add_outer_product(const Lanes& sums, const Pointer& left, const Pointer& right) {
    std::vector<Lanes> a(tile_.part_rows / kRun);
    std::vector<Lanes> b(tile_.part_columns / kRun);
    for (int run = 0; run < a.size(); ++run) a[run] = k_.load(left + row_of_run(run), kRun);
    for (int run = 0; run < b.size(); ++run) b[run] = k_.load(right + column_of_run(run), kRun);
    for (int i = 0; i < tile_.part_rows; ++i) {
      for (int j = 0; j < tile_.part_columns; ++j) {
        const Term& sum = sums[i * tile_.part_columns + j];
        k_.line("$ = $;", sum,
                multiply_add(product_.dtype(), a[i / kRun][i % kRun], b[j / kRun][j % kRun], sum));
      }
    }
  }

  // Each warp keeps a few squares of sums, while later steps' operands are copied into a ring.
  Pointer multiply_on_tensor_cores() {
    const int pitch = tile_.depth_pitch();
    const int ahead = tile_.stages - 1;
    const Pointer left = k_.local(DType::F16, int64_t{tile_.stages} * tile_.rows * pitch);
    const Pointer right = k_.local(DType::F16, int64_t{tile_.stages} * tile_.columns * pitch);
    const auto left_at = [&](const Term& step) {
      return left + step % tile_.stages * (tile_.rows * pitch);
    };
    const auto right_at = [&](const Term& step) {
      return right + step % tile_.stages * (tile_.columns * pitch);
    };
    const auto copy = [&](const TileReader& from, const Term& step, const Pointer& to) {
      k_.when(step < steps_,
              [&] { from.copy(depth_at(step), {to, pitch, 1, tile_.in_warpgroups}); });
    };
    k_.define("DOWN", warp_rows() / kFragment);
    k_.define("ACROSS", tile_.part_columns / kFragment);
    k_.write("Sums sums[DOWN][ACROSS] = {};");

    // Weights can be on their way while the kernel before this one still runs.
    const bool has_weights = product_.right.is_constant();
    for (int step = 0; has_weights && step < ahead; ++step) copy(right_, step, right_at(step));
    k_.await_inputs();
    for (int step = 0; step < ahead; ++step) {
      copy(left_, step, left_at(step));
      if (!has_weights) copy(right_, step, right_at(step));
      k_.write("END_BATCH();");
    }
    epilogue_.load_inputs();
    k_.loop(0, steps_, 1, 1, [&](const Term& step) {
      k_.line("AWAIT_BATCHES($);", ahead - 1);
      if (tile_.in_warpgroups) k_.write("SHOW_TO_WARPGROUPS();");
      k_.barrier();
      const Pointer a = left_at(step) + part_[1] * (tile_.part_rows * pitch);
      const Pointer b = right_at(step) + part_[2] * (tile_.part_columns * pitch);
      if (tile_.in_warpgroups) start_warpgroup(a, b);
      copy(left_, step + ahead, left_at(step + ahead));
      copy(right_, step + ahead, right_at(step + ahead));
      k_.write("END_BATCH();");
      if (tile_.in_warpgroups) return k_.write("await_warpgroup(sums[0]);");
      const int count = tile_.depth / tile_.slices;
      k_.loop(0, count, kFragment, count / kFragment, [&](const Term& i) {
        add_squares(a + (slice() * count + i), b + (slice() * count + i), pitch);
      });
    });

    Pointer board = make_room_for_sums();
    const Term warp = Term("THREAD") / kWarp % (tile_.part_threads() / kWarp);
    const Term corner = (slice() * tile_.rows + part_[1] * tile_.part_rows + warp * warp_rows()) *
                            tile_.sums_pitch() +
                        part_[2] * tile_.part_columns;
    for_each_square([&](int i, int j) {
      k_.line("store_sums($, $, sums[$][$]);",
              board.name + (corner + (i * tile_.sums_pitch() + j) * kFragment), tile_.sums_pitch(),
              i, j);
    });
    return board;
  }

  int warp_rows() const { return tile_.part_rows * kWarp / tile_.part_threads(); }

  // The instruction names each of a thread's sums, so it is written for the part's width.
  void start_warpgroup(const Pointer& left, const Pointer& right) {
    const int count = tile_.part_columns / 2;
    const Axes sums = all_axes(count);
    const std::string places = join(sums, [](int i) { return fill_in("%$", {i}); });
    const std::string operands =
        join(sums, [](int i) { return fill_in("\"+f\"(sums[0][$].at[$])", {i / 8, i % 8}); });
    k_.write(R"(asm volatile("wgmma.fence.sync.aligned;" ::: "memory");)");
    for (int depth = 0; depth < tile_.depth; depth += kFragment) {
      k_.line(
          R"(asm volatile("{ .reg .pred adds; setp.eq.u32 adds, 0, 0; )"
          R"(wgmma.mma_async.sync.aligned.m64n$k16.f32.f16.f16 {$}, %$, %$, adds, 1, 1, 0, 0; }")"
          R"( : $ : "l"(describe_swizzled($)), "l"(describe_swizzled($)) : "memory");)",
          tile_.part_columns, places, count, count + 1, operands, left.name + depth,
          right.name + depth);
    }
    k_.write(R"(asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory");)");
  }

  void for_each_square(const std::function<void(int, int)>& body) const {
    for (int i = 0; i < warp_rows() / kFragment; ++i) {
      for (int j = 0; j < tile_.part_columns / kFragment; ++j) body(i, j);
    }
  }

  void add_squares(const Pointer& left, const Pointer& right, int pitch) {
    k_.write("Fragment a[DOWN], b[ACROSS];");
    for_each_square([&](int i, int j) {
      if (j == 0)
        k_.line("a[$] = load_fragment($, $);", i, left.name + i * kFragment * pitch, pitch);
      if (i == 0)
        k_.line("b[$] = load_fragment($, $);", j, right.name + j * kFragment * pitch, pitch);
      k_.line("multiply_add(sums[$][$], a[$], b[$]);", i, j, i, j);
    });
  }

  // Adds up the shares of the depth, always in the same order. In a cluster each group takes some
  // of the rows, and stays until the others have read its sums.
  void finish(const Pointer& board) {
    const bool has_cluster = tile_.cluster > 1;
    k_.write(has_cluster ? "CLUSTER_BARRIER();" : "BARRIER();");
    epilogue_.store([&](const Term& row, const Term& column, int width) {
      const Pointer first = board + ((first_stored_row_ + row) * tile_.sums_pitch() + column);
      Lanes total;
      for (int share = 0; share < tile_.cluster * tile_.slices; ++share) {
        Pointer from = first;
        if (has_cluster) from.name = spell("in_group($, $)", first.name, share / tile_.slices);
        const Lanes x =
            k_.load(from + share % tile_.slices * tile_.rows * tile_.sums_pitch(), width);
        if (share == 0) total = x;
        for (int i = 0; share > 0 && i < width; ++i) {
          total[i] =
              k_.let(product_.dtype(), combine(Reduction::Sum, product_.dtype(), total[i], x[i]));
        }
      }
      return total;
    });
    if (has_cluster) k_.write("CLUSTER_LEAVE();");
  }

  Kernel& k_;
  const Product& product_;
  const Tile& tile_;
  Assignment mine_;
  Term steps_;
  TileReader left_;
  TileReader right_;
  Term first_stored_row_;
  Epilogue epilogue_;
  Lanes part_;  // this thread's or warp's slice, and its place down and across the tile
};

}  // namespace

void emit_product(Kernel& k, const Product& product) {
  const Tile tile = choose_tile(k.context(), product);
  k.launch().description += " [" + to_string(tile) + "]";
  k.launch().flops = 2 * element_count(product.destination.fusion.shape) * product.left.depth;
  ProductWriter(k, product, tile).write();
}

}  // namespace kiln::gpu
