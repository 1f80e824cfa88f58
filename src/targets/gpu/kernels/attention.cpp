#include "targets/gpu/kernels/attention.h"

#include <algorithm>

#include "targets/gpu/kernels/epilogue.h"
#include "targets/gpu/kernels/matrix.h"
#include "targets/gpu/kernels/tile.h"
#include "targets/gpu/source/functions.h"

namespace kiln::gpu {
namespace {

// Each text adds one tile of keys to a thread's `row_max`, `total` and `sums`, for its two rows.
// The dollar sign stands for how a product becomes a score.

// A thread has rows ROW(0) and ROW(1), and every eighth key from `lane` on. Between these two
// texts, the eight threads of a row agree on its `highest` score.
constexpr const char* kScoreInThreads = R"(f32 scores[2][KEYS / 8] = {{0}};
_Pragma("unroll 2") for (int d = 0; d < DEPTH; d += 4) {
  UNROLLED for (int j = 0; j < KEYS / 8; ++j) {
    const float4 key = *(LOCAL const float4*)(KEY_TILE + (lane + 8 * j) * KEY_PITCH + d);
    UNROLLED for (int i = 0; i < 2; ++i) {
      const float4 query = *(LOCAL const float4*)(QUERY_TILE + ROW(i) * KEY_PITCH + d);
      UNROLLED for (int e = 0; e < 4; ++e) scores[i][j] += ELEMENT(query, e) * ELEMENT(key, e);
    }
  }
}
f32 highest[2] = {row_max[0], row_max[1]};
UNROLLED for (int i = 0; i < 2; ++i) {
  UNROLLED for (int j = 0; j < KEYS / 8; ++j) {
    const int query = ROW(i), key = lane + 8 * j;
    const f32 product = scores[i][j];
    scores[i][j] = $;
    highest[i] = fmax(highest[i], scores[i][j]);
  }
})";

constexpr const char* kWeighInThreads = R"(UNROLLED for (int i = 0; i < 2; ++i) {
  const f32 rescale = exp(row_max[i] - SHIFT(highest[i]));
  row_max[i] = highest[i];
  total[i] *= rescale;
  UNROLLED for (int e = 0; e < WIDTH / 8; ++e) sums[i][e] *= rescale;
  UNROLLED for (int j = 0; j < KEYS / 8; ++j) WEIGHT(i, lane + 8 * j) = exp(scores[i][j] - SHIFT(row_max[i]));
}
BARRIER();
_Pragma("unroll 2") for (int key = 0; key < KEYS; ++key) {
  UNROLLED for (int i = 0; i < 2; ++i) {
    const f32 weight = WEIGHT(i, key);
    total[i] += weight;
    UNROLLED for (int run = 0; run < WIDTH / 32; ++run) {
      const float4 value = *(LOCAL const float4*)(VALUE_TILE + key * VALUE_PITCH + 32 * run + 4 * lane);
      UNROLLED for (int e = 0; e < 4; ++e) sums[i][4 * run + e] += weight * ELEMENT(value, e);
    }
  }
})";

constexpr const char* kShareHighestLocally =
    R"(WEIGHT(0, lane) = highest[0], WEIGHT(1, lane) = highest[1];
BARRIER();
UNROLLED for (int other = 0; other < 8; ++other) {
  UNROLLED for (int i = 0; i < 2; ++i) highest[i] = fmax(highest[i], WEIGHT(i, other));
}
BARRIER();)";

constexpr const char* kReportFromThreads = R"(UNROLLED for (int i = 0; i < 2; ++i) {
  UNROLLED for (int e = 0; e < WIDTH / 8; ++e) SUMS[ROW(i) * VALUE_PITCH + e / 4 * 32 + 4 * lane + e % 4] = sums[i][e];
  if (lane == 0) ROW_MAXIMA[ROW(i)] = row_max[i], TOTALS[ROW(i)] = total[i];
})";

// A warp has the 16 rows from `row` on, and slice `slice` of the keys.
constexpr const char* kStepOnTensorCores = R"(Sums scores[KEYS / 16] = {};
UNROLLED for (int d = 0; d < DEPTH; d += 16) {
  const Fragment query = load_fragment(QUERY_TILE + row * KEY_PITCH + d, KEY_PITCH);
  UNROLLED for (int j = 0; j < KEYS / 16; ++j) {
    multiply_add(scores[j], query, load_fragment(KEY_TILE + (slice * KEYS + 16 * j) * KEY_PITCH + d, KEY_PITCH));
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
                 load_transposed_fragment(VALUE_TILE + (slice * KEYS + 16 * j) * VALUE_PITCH + 16 * n, VALUE_PITCH));
  }
})";

constexpr const char* kReportFromTensorCores = R"(const int place = slice * ROWS + row;
UNROLLED for (int n = 0; n < WIDTH / 16; ++n) store_sums(SUMS + place * VALUE_PITCH + 16 * n, VALUE_PITCH, sums[n]);
UNROLLED for (int i = 0; i < 2; ++i) {
  total[i] += __shfl_xor_sync(~0u, total[i], 1);
  total[i] += __shfl_xor_sync(~0u, total[i], 2);
  if (THREAD % 4 == 0) ROW_MAXIMA[place + row_of_sum(2 * i)] = row_max[i], TOTALS[place + row_of_sum(2 * i)] = total[i];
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

struct KeyRange {
  Term start;
  Term end;
};

int rounded(const Dim& size, int multiple) {
  return static_cast<int>(round_up(size, multiple).constant());
}

// The largest that leaves room for other groups on a core, or else the smallest.
Tiling tiling_in_threads(const Machine& machine, const Destination& result, const Matrix& keys) {
  Tiling tiling{32, 1, 32, 128, rounded(keys.depth, 4), rounded(result.columns, 32), 4};
  const auto is_too_large = [&] {
    const int operands = (tiling.rows + tiling.keys) * tiling.key_pitch() +
                         tiling.keys * tiling.value_pitch() + tiling.rows * (tiling.keys + 1);
    const int sums = tiling.rows * (tiling.value_pitch() + 2);
    return int64_t{4} * std::max(operands, sums) > machine.local_bytes_for(kUsualGroupsPerCore);
  };
  if (is_too_large()) tiling.keys = 16;
  if (is_too_large() || machine.max_threads < tiling.threads) tiling.rows = 16;
  tiling.threads = 4 * tiling.rows;
  return tiling;
}

Tiling choose_tiling(const Context& context, const Destination& result, const Matrix& keys) {
  if (!context.uses_tensor_cores()) return tiling_in_threads(context.machine, result, keys);
  Tiling tiling{
      64, 1, 64, 4 * kFragmentThreads, rounded(keys.depth, 16), rounded(result.columns, 16), 8};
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
        op_(*anchor.as<Attention>()),
        fusion_(fusion),
        result_{fusion,          anchor.output(), heads_, {2}, 3, fusion.shape[0] * fusion.shape[1],
                fusion.shape[2], fusion.shape[3]},
        queries_(strided_matrix(operand(Attention::kQueries), operand(Attention::kQueries).shape,
                                heads_, {2}, {3})),
        keys_(shared_matrix(operand(Attention::kKeys))),
        values_(shared_matrix(operand(Attention::kValues))),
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

  // With an axis for the query heads that share each of its own.
  Matrix shared_matrix(View view) const {
    view.shape.insert(view.shape.begin() + 2, floor_div(fusion_.shape[1], view.shape[1]));
    view.strides.insert(view.strides.begin() + 2, 0);
    return strided_matrix(view, view.shape, {0, 1, 2}, {3}, {4});
  }

  Pointer named_local(const char* name, DType dtype, int64_t count) {
    Pointer memory = k_.local(dtype, count);
    k_.line("#define $ $", name, memory.name);
    return memory;
  }

  // Of an operand that broadcasts to the scores.
  Term element(size_t index, const Term& query, const Term& key) {
    const View& view = operand(index);
    const Term offset = k_.offset(view, fusion_.shape, heads_, head_) +
                        query * k_.size(view.strides[2]) + key * k_.size(view.strides[3]);
    if (view.buffer->kind == Buffer::Kind::Positions) return k_.size(view.offset) + offset;
    return from_memory(view.dtype(), spell("$[$]", k_.pointer(view).name, offset));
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
      k_.write("#define ELEMENT(v, e) ((e) == 0 ? v.x : (e) == 1 ? v.y : (e) == 2 ? v.z : v.w)");
      k_.write("const int row = THREAD / 8, lane = THREAD % 8;");
      k_.write("#define ROW(i) (row + (i) * (ROWS / 2))");
      k_.write("#define WEIGHT(i, key) WEIGHT_TILE[ROW(i) * (KEYS + 1) + (key)]");
      k_.write("f32 sums[2][WIDTH / 8] = {{0}};");
    }
  }

  void copy_tile(const Matrix& from, const Term& first_row, int rows, int depth,
                 const Pointer& to) {
    TileReader(k_, from, head_, first_row, rows, depth, from.depth == depth)
        .copy(0, {to, depth + tiling_.padding});
  }

  bool has_ranges() const { return op_.has_starts || op_.has_ends; }

  // From the first key that any of the group's queries sees, to the last.
  KeyRange keys_in_sight() {
    const Term count = k_.size(keys_.rows);
    if (!has_ranges()) return {0, count};
    const auto bound = [&](size_t index, const Term& query) {
      const Term x = k_.let(DType::I64, element(index, query, 0));
      return k_.let(spell("($ < 0 ? 0 : $ < $ ? (int)$ : $)", x, x, count, x, count));
    };
    KeyRange all{k_.variable(DType::I32, count), k_.variable(DType::I32, 0)};
    const Term last_row = k_.let(lesser(first_row_ + tiling_.rows, k_.size(result_.rows)));
    k_.loop(first_row_, last_row, 1, 8, [&](const Term& query) {
      const Term start = op_.has_starts ? bound(op_.starts(), query) : 0;
      const Term end = op_.has_ends ? bound(op_.ends(), query) : count;
      k_.when(start < end, [&] {
        k_.line("$ = min($, $);", all.start, all.start, start);
        k_.line("$ = max($, $);", all.end, all.end, end);
      });
    });
    return all;
  }

  // Later rows read as zeros. They may hold anything, and a weight of 0 would not hide a NaN.
  Matrix ending_at(Matrix matrix, const Term& end) const {
    if (!has_ranges()) return matrix;
    if (!matrix.runs_along_depth) matrix.width = 1;  // as a range starts and ends anywhere
    matrix.row = [end, whole = matrix.row](Kernel& k, const Term& batch, const Term& row) {
      return [is_seen = row < end, locate = whole(k, batch, row)](const Term& depth) {
        return Matrix::Place{locate(depth).offset, is_seen};
      };
    };
    return matrix;
  }

  void pass_over_keys() {
    const DType dtype = on_tensor_cores() ? DType::F16 : DType::F32;
    const int count = tiling_.slices * tiling_.keys;
    const Pointer queries =
        named_local("QUERY_TILE", dtype, int64_t{tiling_.rows} * tiling_.key_pitch());
    const Pointer keys = named_local("KEY_TILE", dtype, int64_t{count} * tiling_.key_pitch());
    const Pointer values = named_local("VALUE_TILE", dtype, int64_t{count} * tiling_.value_pitch());
    if (!on_tensor_cores()) named_local("WEIGHT_TILE", dtype, int64_t{tiling_.rows} * (count + 1));
    const KeyRange seen = keys_in_sight();
    k_.when(seen.start < seen.end,
            [&] { copy_tile(queries_, first_row_, tiling_.rows, tiling_.depth, queries); });
    k_.loop(seen.start, seen.end, count, 1, [&](const Term& first_key) {
      copy_tile(ending_at(keys_, seen.end), first_key, count, tiling_.depth, keys);
      copy_tile(ending_at(values_, seen.end), first_key, count, tiling_.width, values);
      if (on_tensor_cores()) {
        k_.write("END_BATCH(); AWAIT_BATCHES(0); BARRIER();");
        k_.line(kStepOnTensorCores, score(first_key));
      } else {
        k_.barrier();
        k_.line(kScoreInThreads, score(first_key));
        share_highest();
        k_.write(kWeighInThreads);
      }
      k_.barrier();
    });
    k_.release_local();
  }

  void share_highest() {
    if (k_.shuffle_width() < 8) return k_.write(kShareHighestLocally);
    for (const int distance : {1, 2, 4}) {
      for (const char* highest : {"highest[0]", "highest[1]"}) {
        k_.line("$ = fmax($, $);", highest, highest, k_.shuffle_xor(DType::F32, highest, distance));
      }
    }
  }

  // In terms of `product`, and of its `query` and `key` within the tiles.
  Term score(const Term& first_key) {
    const auto number = [](float x) { return literal(Tensor::from_doubles(DType::F32, {}, {x})); };
    const auto times = [&](const Term& x, float y) {
      return apply_function(Fn::Mul, DType::F32, {x, number(y)});
    };
    const Term key = first_key + "key";
    const Term query = lesser(first_row_ + "query", k_.size(result_.rows) - 1);
    Term x = times("product", op_.softcap > 0 ? op_.scale / op_.softcap : op_.scale);
    if (op_.softcap > 0) x = times(apply_function(Fn::Tanh, DType::F32, {x}), op_.softcap);
    for (size_t i = 0; i < op_.edits.size(); ++i) {
      const Term edit = element(Attention::kFirstEdit + i, query, key);
      const bool is_mask = operand(Attention::kFirstEdit + i).dtype() == DType::Bool;
      const Term fill = number(op_.edits[i].fill);
      if (is_mask && !op_.edits[i].adds) {
        x = spell("($ ? $ : $)", edit, x, fill);
      } else {
        x = x + (is_mask ? spell("($ ? 0 : $)", edit, fill) : edit);
      }
    }
    Term is_seen = key < k_.size(keys_.rows);
    if (op_.has_starts) is_seen = is_seen & spell("($ >= $)", key, element(op_.starts(), query, 0));
    if (op_.has_ends) is_seen = is_seen & (key < element(op_.ends(), query, 0));
    return spell("$ ? $ : MINUS_INFINITY", is_seen, x);
  }

  Term gives_zeros(const Term& total) {
    if (op_.zeroes == Attention::Zeroes::All) return spell("!($ > 0)", total);
    return spell("($ == 0)",
                 op_.zeroes == Attention::Zeroes::FullyMasked ? total : k_.size(keys_.rows));
  }

  // Brings the slices' sums to one scale, and divides them by the total weight.
  void finish() {
    const int rows = tiling_.slices * tiling_.rows;
    const Pointer sums = named_local("SUMS", DType::F32, int64_t{rows} * tiling_.value_pitch());
    const Pointer row_maxima = named_local("ROW_MAXIMA", DType::F32, rows);
    const Pointer totals = named_local("TOTALS", DType::F32, rows);
    k_.write(on_tensor_cores() ? kReportFromTensorCores : kReportFromThreads);
    k_.barrier();
    Epilogue(k_, result_, {head_, first_row_, 0, tiling_.rows, tiling_.width})
        .store([&](const Term& row, const Term& column, int width) {
          const auto place = [&](int slice) { return row + slice * tiling_.rows; };
          const Term sink = op_.has_sinks ? element(op_.sinks(), 0, 0) : "MINUS_INFINITY";
          Term row_max = sink;
          for (int slice = 0; slice < tiling_.slices; ++slice) {
            row_max =
                k_.let(DType::F32, spell("fmax($, $[$])", row_max, row_maxima.name, place(slice)));
          }
          const char* exp = k_.context().uses_halves ? "quick_exp" : "exp";
          Term total = op_.has_sinks ? spell("$($ - SHIFT($))", exp, sink, row_max) : 0;
          Lanes x(width, 0);
          for (int slice = 0; slice < tiling_.slices; ++slice) {
            const Term rescale =
                tiling_.slices == 1 && !op_.has_sinks
                    ? 1
                    : k_.let(DType::F32, spell("$($[$] - SHIFT($))", exp, row_maxima.name,
                                               place(slice), row_max));
            total = total + rescale * spell("$[$]", totals.name, place(slice));
            const Lanes some =
                k_.load(sums + (place(slice) * tiling_.value_pitch() + column), width);
            for (int i = 0; i < width; ++i) x[i] = x[i] + rescale * some[i];
          }
          total = k_.let(DType::F32, total);
          const Term share = k_.let(DType::F32, spell("1 / $", total));
          for (Term& sum : x)
            sum = k_.let(DType::F32, spell("$ ? 0 : $", gives_zeros(total), sum * share));
          return x;
        });
  }

  Kernel& k_;
  const Node& anchor_;
  const Attention& op_;
  const Fusion& fusion_;
  const Axes heads_{0, 1};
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
  const int fewest_threads = machine.matrix_unit == MatrixUnit::None ? 64 : 4 * kFragmentThreads;
  if (machine.max_threads < fewest_threads || machine.local_bytes < 32 << 10) return 0;
  return machine.local_bytes >= 64 << 10 ? 128 : 64;
}

}  // namespace kiln::gpu
