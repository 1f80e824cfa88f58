#include "targets/gpu/kernels/attention.h"

#include <algorithm>

#include "targets/gpu/kernels/epilogue.h"
#include "targets/gpu/kernels/matrix.h"
#include "targets/gpu/source/functions.h"

namespace kiln::gpu {
namespace {

// Each text adds one tile of keys to a thread's `row_max`, `total` and `sums`, for its two rows.
// The dollar signs stand for the tiles in local memory, and for how a product becomes a score.

// A thread has rows `row` and `row + 16`, and every eighth key from `lane` on.
constexpr const char* kStepInThreads = R"(f32 products[2][4] = {{0}};
for (int d = 0; d < DEPTH; d += 4) {
  for (int j = 0; j < 4; ++j) {
    const f32x4 key = *(LOCAL const f32x4*)($ + (lane + 8 * j) * KEY_PITCH + d);
    for (int i = 0; i < 2; ++i) {
      const f32x4 query = *(LOCAL const f32x4*)($ + (row + 16 * i) * KEY_PITCH + d);
      for (int e = 0; e < 4; ++e) products[i][j] += query.at[e] * key.at[e];
    }
  }
}
LOCAL f32* const scores = $ + row * 33;
for (int i = 0; i < 2; ++i) {
  for (int j = 0; j < 4; ++j) {
    const int query = row + 16 * i, key = lane + 8 * j;
    const f32 product = products[i][j];
    scores[i * 16 * 33 + key] = products[i][j] = $;
  }
}
BARRIER();
for (int i = 0; i < 2; ++i) {
  f32 highest = row_max[i];
  for (int key = 0; key < 32; ++key) highest = fmax(highest, scores[i * 16 * 33 + key]);
  const f32 rescale = exp(row_max[i] - SHIFT(highest));
  row_max[i] = highest;
  total[i] *= rescale;
  for (int e = 0; e < WIDTH / 8; ++e) sums[i][e] *= rescale;
}
BARRIER();
for (int i = 0; i < 2; ++i) {
  for (int j = 0; j < 4; ++j) scores[i * 16 * 33 + lane + 8 * j] = exp(products[i][j] - SHIFT(row_max[i]));
}
BARRIER();
for (int key = 0; key < 32; ++key) {
  for (int i = 0; i < 2; ++i) {
    const f32 weight = scores[i * 16 * 33 + key];
    total[i] += weight;
    for (int run = 0; run < WIDTH / 32; ++run) {
      const f32x4 value = *(LOCAL const f32x4*)($ + key * VALUE_PITCH + 32 * run + 4 * lane);
      for (int e = 0; e < 4; ++e) sums[i][4 * run + e] += weight * value.at[e];
    }
  }
})";

constexpr const char* kReportFromThreads = R"(for (int i = 0; i < 2; ++i) {
  for (int e = 0; e < WIDTH / 8; ++e) $[(row + 16 * i) * VALUE_PITCH + e / 4 * 32 + 4 * lane + e % 4] = sums[i][e];
  if (lane == 0) $[row + 16 * i] = row_max[i], $[row + 16 * i] = total[i];
})";

// A warp has the 16 rows from `row` on, and slice `slice` of the keys.
constexpr const char* kStepOnTensorCores = R"(Sums scores[KEYS / 16] = {};
UNROLLED for (int d = 0; d < DEPTH; d += 16) {
  const Fragment query = load_fragment($ + row * KEY_PITCH + d, KEY_PITCH);
  UNROLLED for (int j = 0; j < KEYS / 16; ++j) {
    multiply_add(scores[j], query, load_fragment($ + (slice * KEYS + 16 * j) * KEY_PITCH + d, KEY_PITCH));
  }
}
f32 highest[2] = {row_max[0], row_max[1]}, rescale[2];
UNROLLED for (int j = 0; j < KEYS / 16; ++j) {
  UNROLLED for (int e = 0; e < 8; ++e) {
    const int query = row + row_of_sum(e), key = slice * KEYS + 16 * j + column_of_sum(e);
    const f32 product = scores[j].at[e];
    scores[j].at[e] = $;
    highest[e / 2 % 2] = fmax(highest[e / 2 % 2], scores[j].at[e]);
  }
}
UNROLLED for (int i = 0; i < 2; ++i) {
  highest[i] = fmax(highest[i], __shfl_xor_sync(~0u, highest[i], 1));
  highest[i] = fmax(highest[i], __shfl_xor_sync(~0u, highest[i], 2));
  rescale[i] = quick_exp(row_max[i] - SHIFT(highest[i]));
  row_max[i] = highest[i];
  total[i] *= rescale[i];
}
UNROLLED for (int e = 0; e < WIDTH / 2; ++e) sums[e / 8].at[e % 8] *= rescale[e / 2 % 2];
UNROLLED for (int j = 0; j < KEYS / 16; ++j) {
  UNROLLED for (int e = 0; e < 8; ++e) {
    scores[j].at[e] = quick_exp(scores[j].at[e] - SHIFT(row_max[e / 2 % 2]));
    total[e / 2 % 2] += scores[j].at[e];
  }
  const Fragment weights = fragment_of(scores[j]);
  UNROLLED for (int n = 0; n < WIDTH / 16; ++n) {
    multiply_add(sums[n], weights,
                 load_transposed_fragment($ + (slice * KEYS + 16 * j) * VALUE_PITCH + 16 * n, VALUE_PITCH));
  }
})";

constexpr const char* kReportFromTensorCores = R"(const int place = slice * ROWS + row;
UNROLLED for (int n = 0; n < WIDTH / 16; ++n) store_sums($ + place * VALUE_PITCH + 16 * n, VALUE_PITCH, sums[n]);
UNROLLED for (int i = 0; i < 2; ++i) {
  total[i] += __shfl_xor_sync(~0u, total[i], 1);
  total[i] += __shfl_xor_sync(~0u, total[i], 2);
  if (THREAD % 4 == 0) $[place + row_of_sum(2 * i)] = row_max[i], $[place + row_of_sum(2 * i)] = total[i];
})";

struct Tiling {
  int rows;    // queries of a group
  int slices;  // among which its warps share the keys, where there are too few queries to go round
  int keys;    // of one slice at one step
  int threads;
  int depth;  // these two are the heads' widths, rounded up
  int width;
  int padding;

  int key_pitch() const { return depth + padding; }
  int value_pitch() const { return width + padding; }
};

int rounded(const Dim& size, int multiple) {
  return static_cast<int>(round_up(size, multiple).constant());
}

Tiling choose_tiling(const Context& context, const Destination& result, const Matrix& keys) {
  if (!context.uses_tensor_cores()) {
    return {32, 1, 32, 128, rounded(keys.depth, 4), rounded(result.columns, 32), 4};
  }
  Tiling tiling{64, 1, 64, 4 * kWarp, rounded(keys.depth, 16), rounded(result.columns, 16), 8};
  if (typical(result.batches * ceil_div(result.rows, tiling.rows)) >=
      context.machine.multiprocessors)
    return tiling;
  tiling.rows = 16;
  tiling.slices = 4;
  const auto bytes = [&] {
    return 2 * (tiling.rows + tiling.slices * tiling.keys) *
           (tiling.key_pitch() + tiling.value_pitch());
  };
  while (tiling.keys > 16 && (bytes() > context.machine.local_bytes / 2 ||
                              tiling.slices * tiling.keys / 2 >= typical(keys.rows))) {
    tiling.keys /= 2;
  }
  return tiling;
}

class AttentionWriter {
 public:
  AttentionWriter(Kernel& k, const Node& anchor, const Fusion& fusion)
      : k_(k),
        anchor_(anchor),
        fusion_(fusion),
        down_(anchor.output().rank() - 2),
        heads_(all_axes(down_)),
        result_{fusion,
                anchor.output(),
                heads_,
                {down_},
                down_ + 1,
                element_count(permuted(fusion.shape, heads_)),
                fusion.shape[down_],
                fusion.shape.back()},
        queries_(matrix(0, down_, down_ + 1)),
        keys_(matrix(1, down_ + 1, down_)),
        values_(matrix(2, down_, down_ + 1)),
        tiling_(choose_tiling(k.context(), result_, keys_)) {}

  void write() {
    k_.launch().flops =
        2 * result_.batches * result_.rows * keys_.rows * (keys_.depth + values_.depth);
    const Shape grid = {result_.batches, ceil_div(result_.rows, tiling_.rows)};
    k_.set_grid(element_count(grid), tiling_.threads);
    const Lanes position = k_.coordinates("GROUP", grid);
    head_ = position[0];
    first_row_ = k_.let(position[1] * tiling_.rows);
    declare();
    k_.await_inputs();
    pass_over_keys();
    finish();
  }

 private:
  bool on_tensor_cores() const { return k_.context().uses_tensor_cores(); }
  const View& operand(size_t index) const { return fusion_.input(anchor_.input(index)); }

  Matrix matrix(size_t index, int row_axis, int depth_axis) const {
    Shape shape = operand(index).shape;
    std::copy_n(fusion_.shape.begin(), down_, shape.begin());
    return strided_matrix(operand(index), shape, heads_, {row_axis}, {depth_axis});
  }

  void declare() {
    k_.define("ROWS", tiling_.rows);
    k_.define("KEYS", tiling_.keys);
    k_.define("DEPTH", tiling_.depth);
    k_.define("WIDTH", tiling_.width);
    k_.define("KEY_PITCH", tiling_.key_pitch());
    k_.define("VALUE_PITCH", tiling_.value_pitch());
    k_.write("#define UNROLLED _Pragma(\"unroll\")");
    // While all of a row's keys are masked, its weights are 0 and not NaN.
    k_.write("#define SHIFT(row_max) ((row_max) == MINUS_INFINITY ? 0 : (row_max))");
    k_.write("f32 row_max[2] = {MINUS_INFINITY, MINUS_INFINITY}, total[2] = {0, 0};");
    if (on_tensor_cores()) {
      k_.write(
          "const int row = THREAD / 32 % (ROWS / 16) * 16, slice = THREAD / 32 / (ROWS / 16);");
      k_.write("Sums sums[WIDTH / 16] = {};");
    } else {
      k_.vector_type(DType::F32, 4);
      k_.write("const int row = THREAD / 8, lane = THREAD % 8;");
      k_.write("f32 sums[2][WIDTH / 8] = {{0}};");
    }
  }

  void copy_tile(const Matrix& from, const Term& first_row, int rows, int depth,
                 const Pointer& to) {
    TileReader(k_, from, head_, first_row, rows, depth, from.depth == depth)
        .copy(0, {to, depth + tiling_.padding});
  }

  void pass_over_keys() {
    const DType dtype = on_tensor_cores() ? DType::F16 : DType::F32;
    const int count = tiling_.slices * tiling_.keys;
    const Pointer queries = k_.local(dtype, int64_t{tiling_.rows} * tiling_.key_pitch());
    const Pointer keys = k_.local(dtype, int64_t{count} * tiling_.key_pitch());
    const Pointer values = k_.local(dtype, int64_t{count} * tiling_.value_pitch());
    const Term scores = on_tensor_cores() ? "" : k_.local(dtype, int64_t{32} * 33).name;
    k_.when(Term(0) < k_.size(keys_.rows),
            [&] { copy_tile(queries_, first_row_, tiling_.rows, tiling_.depth, queries); });
    k_.loop(0, k_.size(keys_.rows), count, 1, [&](const Term& first_key) {
      copy_tile(keys_, first_key, count, tiling_.depth, keys);
      copy_tile(values_, first_key, count, tiling_.width, values);
      if (on_tensor_cores()) {
        k_.write("END_BATCH(); AWAIT_BATCHES(0); BARRIER();");
        k_.line(kStepOnTensorCores, queries.name, keys.name, score(first_key), values.name);
      } else {
        k_.barrier();
        k_.line(kStepInThreads, keys.name, queries.name, scores, score(first_key), values.name);
      }
      k_.barrier();
    });
    k_.release_local();
  }

  // In terms of `product`, and of its `query` and `key` within the tiles.
  Term score(const Term& first_key) {
    const float scale = anchor_.as<Attention>()->scale;
    const Term key = first_key + "key";
    const Term factor = literal(Tensor::from_doubles(DType::F32, {}, {scale}));
    Term x = apply_function(Fn::Mul, DType::F32, {"product", factor});
    if (anchor_.inputs().size() > 3) {
      const View& bias = operand(3);
      const Term query = lesser(first_row_ + "query", k_.size(result_.rows) - 1);
      const Term offset = k_.offset(bias, fusion_.shape, heads_, head_) +
                          query * k_.size(bias.strides[down_]) + key * k_.size(bias.strides.back());
      x = x + from_memory(bias.dtype(), spell("$[$]", k_.pointer(bias).name, offset));
    }
    return spell("$ ? $ : MINUS_INFINITY", key < k_.size(keys_.rows), x);
  }

  // Brings the slices' sums to one scale, and divides them by the total weight.
  void finish() {
    const int rows = tiling_.slices * tiling_.rows;
    const Pointer sums = k_.local(DType::F32, int64_t{rows} * tiling_.value_pitch());
    const Pointer row_maxima = k_.local(DType::F32, rows);
    const Pointer totals = k_.local(DType::F32, rows);
    k_.line(on_tensor_cores() ? kReportFromTensorCores : kReportFromThreads, sums.name,
            row_maxima.name, totals.name);
    k_.barrier();
    const Term may_be_nan = anchor_.as<Attention>()->zeroes_nan ? 0 : Term(0) < k_.size(keys_.rows);
    Epilogue(k_, result_, head_, first_row_, 0, tiling_.rows, tiling_.width)
        .store([&](const Term& row, const Term& column, int width) {
          const auto place = [&](int slice) { return row + slice * tiling_.rows; };
          Term row_max = "MINUS_INFINITY";
          for (int slice = 0; slice < tiling_.slices; ++slice) {
            row_max =
                k_.let(DType::F32, spell("fmax($, $[$])", row_max, row_maxima.name, place(slice)));
          }
          Term total = 0;
          Lanes x(width, 0);
          for (int slice = 0; slice < tiling_.slices; ++slice) {
            const Term rescale =
                tiling_.slices == 1
                    ? 1
                    : k_.let(DType::F32, spell("quick_exp($[$] - SHIFT($))", row_maxima.name,
                                               place(slice), row_max));
            total = total + rescale * spell("$[$]", totals.name, place(slice));
            const Lanes some =
                k_.load(sums + (place(slice) * tiling_.value_pitch() + column), width);
            for (int i = 0; i < width; ++i) x[i] = x[i] + rescale * some[i];
          }
          total = k_.let(DType::F32, total);
          const Term share = k_.let(DType::F32, spell("1 / $", total));
          for (Term& sum : x)
            sum = k_.let(DType::F32, spell("($ > 0) | $ ? $ : 0", total, may_be_nan, sum * share));
          return x;
        });
  }

  Kernel& k_;
  const Node& anchor_;
  const Fusion& fusion_;
  int down_;  // the last axis but one
  Axes heads_;
  Destination result_;
  Matrix queries_;
  Matrix keys_;
  Matrix values_;
  Tiling tiling_;
  Term head_ = 0;
  Term first_row_ = 0;
};

}  // namespace

void emit_attention(Kernel& k, const Node& anchor, const Fusion& fusion) {
  AttentionWriter(k, anchor, fusion).write();
}

int64_t widest_head(const Machine& machine) {
  if (machine.max_threads < 128 || machine.local_bytes < 32 << 10) return 0;
  return machine.local_bytes >= 64 << 10 ? 128 : 64;
}

}  // namespace kiln::gpu
