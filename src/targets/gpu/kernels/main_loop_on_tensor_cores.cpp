#include "base/format.h"
#include "targets/gpu/kernels/main_loop.h"

namespace kiln::gpu {
namespace {

constexpr int kMaxLocatedEarly = 32;  // accesses of a thread, each of which takes a register

// Each warp keeps a few fragments of sums, while later steps' operands are copied into a ring.
class OnTensorCores final : public MainLoop {
 public:
  OnTensorCores(Kernel& k, const TileOperands& operands, int run_width)
      : k_(k),
        in_(operands),
        tile_(operands.tile),
        pitch_(tile_.depth_pitch()),
        run_width_(largest_divisor(tile_.part_columns / 4, run_width)),
        left_(k.local(DType::F16, int64_t{tile_.stages} * tile_.rows * pitch_)),
        right_(k.local(DType::F16, int64_t{tile_.stages} * tile_.columns * pitch_)),
        is_ring_(!in_.steps.number() || *in_.steps.number() > tile_.stages) {
    k_.define("DOWN", warp_rows() / kFragment);
    k_.define("ACROSS", tile_.part_columns / kFragment);
    k_.write("Sums sums[DOWN][ACROSS] = {};");
  }

  // Of each 8 x 8 sums, four neighbouring threads hold a row, and each of them two columns.
  std::vector<SumRun> sums() const override {
    const Term thread = "THREAD";
    const Term warp = tile_.in_warpgroups ? thread / kFragmentThreads % kWarpgroup : 0;
    const Term row =
        k_.let(in_.down * tile_.part_rows + warp * warp_rows() + thread % kFragmentThreads / 4);
    const Term column = k_.let(in_.across * tile_.part_columns + thread % 4 * run_width_);
    std::vector<SumRun> runs;
    for (int j = 0; j < tile_.part_columns; j += 4 * run_width_) {
      for (int i = 0; i < warp_rows(); i += 8) {
        SumRun& run = runs.emplace_back(SumRun{row + i, column + j});
        for (int e = 0; e < run_width_; ++e) {
          const int block = j / 8 + e / 2;
          run.values.push_back(spell("sums[$][$].at[$]", i / kFragment, block / 2,
                                     block % 2 * 4 + i / 8 % 2 * 2 + e % 2));
        }
      }
    }
    return runs;
  }

  void write(const std::function<void()>& meanwhile) override {
    fill_ring();
    meanwhile();
    k_.loop(0, in_.steps, 1, 1, [&](const Term& step) {
      k_.line("AWAIT_BATCHES($);", ahead() - 1);
      if (tile_.in_warpgroups) k_.write("SHOW_TO_WARPGROUPS();");
      k_.barrier();
      const Pointer a = left_at(step).start + in_.down * (tile_.part_rows * pitch_);
      const Pointer b = right_at(step).start + in_.across * (tile_.part_columns * pitch_);
      if (tile_.in_warpgroups) start_warpgroup(a, b);
      k_.when(is_ring_ ? step + ahead() < in_.steps : 0, [&] {
        in_.left.copy(in_.depth_at(step + ahead()), left_at(step + ahead()));
        in_.right.copy(in_.depth_at(step + ahead()), right_at(step + ahead()));
      });
      k_.write("END_BATCH();");
      if (tile_.in_warpgroups) return k_.line("AWAIT_WARPGROUP($);", lag());
      const int count = tile_.depth / tile_.slices;
      k_.loop(0, count, kFragment, count / kFragment, [&](const Term& i) {
        add_fragments(a + (in_.slice * count + i), b + (in_.slice * count + i));
      });
    });
    if (tile_.in_warpgroups) k_.write("await_sums(sums[0]);");
  }

 private:
  int warp_rows() const { return tile_.part_rows / (tile_.in_warpgroups ? kWarpgroup : 1); }
  // How many steps a warpgroup may still be multiplying when the next begins.
  int lag() const { return tile_.in_warpgroups && (!is_ring_ || tile_.stages >= 4) ? 1 : 0; }
  int ahead() const { return is_ring_ ? tile_.stages - 1 - lag() : tile_.stages; }

  LocalTile left_at(const Term& step) const {
    return {left_ + step % tile_.stages * (tile_.rows * pitch_), pitch_, 1, tile_.in_warpgroups};
  }
  LocalTile right_at(const Term& step) const {
    return {right_ + step % tile_.stages * (tile_.columns * pitch_), pitch_, 1, tile_.in_warpgroups,
            run_width_};
  }

  // While the kernel before this one still runs, weights can be on their way, and the addresses of
  // the rest worked out.
  void fill_ring() {
    const auto copy = [&](const TileReader& from, int step, const LocalTile& to) {
      k_.when(Term(step) < in_.steps, [&] { from.copy(in_.depth_at(step), to); });
    };
    // Only the first groups wait, so the others would spend registers for nothing.
    const bool is_waiting = typical(k_.launch().items) <= 4 * int64_t{k_.machine().multiprocessors};
    for (int step = 0; step < ahead(); ++step) {
      if (in_.has_weights) copy(in_.right, step, right_at(step));
      if (is_waiting && (step + 1) * in_.left.accesses() <= kMaxLocatedEarly)
        in_.left.locate_early(in_.depth_at(step));
    }
    k_.await_inputs();
    for (int step = 0; step < ahead(); ++step) {
      copy(in_.left, step, left_at(step));
      if (!in_.has_weights) copy(in_.right, step, right_at(step));
      k_.write("END_BATCH();");
    }
  }

  // The instruction names each of a thread's sums, so it is written for the part's width.
  void start_warpgroup(const Pointer& left, const Pointer& right) {
    const int count = tile_.part_columns / 2;
    const Axes sums = all_axes(count);
    const std::string places = join(sums, [](int i) { return fill_in("%$", {i}); });
    const std::string operands =
        join(sums, [](int i) { return fill_in("\"+f\"(sums[0][$].at[$])", {i / 8, i % 8}); });
    k_.write(R"(asm volatile("wgmma.fence.sync.aligned;" ::: "memory");)");
    for (int depth = 0; depth < tile_.depth; depth += kFragment) {
      // A descriptor counts its address in units of 8 halves.
      k_.line(
          R"(asm volatile("{ .reg .pred adds; setp.eq.u32 adds, 0, 0; )"
          R"(wgmma.mma_async.sync.aligned.m64n$k16.f32.f16.f16 {$}, %$, %$, adds, 1, 1, 0, 0; }")"
          R"( : $ : "l"(describe_swizzled($) + $), "l"(describe_swizzled($) + $) : "memory");)",
          tile_.part_columns, places, count, count + 1, operands, left.name, depth / 8, right.name,
          depth / 8);
    }
    k_.write(R"(asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory");)");
  }

  void add_fragments(const Pointer& left, const Pointer& right) {
    k_.write("Fragment a[DOWN], b[ACROSS];");
    const auto load = [&](const char* name, int number, const Pointer& from) {
      k_.line("$[$] = load_fragment($, $);", name, number, from.name + number * kFragment * pitch_,
              pitch_);
    };
    for (int i = 0; i < warp_rows() / kFragment; ++i) {
      load("a", i, left);
      for (int j = 0; j < tile_.part_columns / kFragment; ++j) {
        if (i == 0) load("b", j, right);
        k_.line("multiply_add(sums[$][$], a[$], b[$]);", i, j, i, j);
      }
    }
  }

  Kernel& k_;
  const TileOperands& in_;
  const Tile& tile_;
  int pitch_;
  int run_width_;
  Pointer left_;
  Pointer right_;
  bool is_ring_;  // or else each step has a stage of its own
};

}  // namespace

std::unique_ptr<MainLoop> main_loop_on_tensor_cores(Kernel& k, const TileOperands& operands,
                                                    int run_width) {
  return std::make_unique<OnTensorCores>(k, operands, run_width);
}

}  // namespace kiln::gpu
