#include <algorithm>
#include <cmath>

#include "targets/cpu/kernels/attention/attention.h"
#include "targets/cpu/kernels/attention/scores.h"
#include "targets/cpu/kernels/elementwise.h"
#include "targets/cpu/kernels/tile.h"

namespace kiln::cpu {
namespace {

constexpr int64_t kKeysInTile = 64;  // which stay in L1 for all the heads that share them
constexpr int kMaxSums = 8;          // vectors, in registers

// Where one query's results for one chunk are.
struct Partial {
  Partial(Kernel& k, const Scores& scores, const Scores::Query& query, Val chunk)
      : sums(scores.address(k.operands().views.size() - 1, query) +
             chunk * k.stride(k.operands().views.back(), 3)),
        row_max(sums + scores.width() * kFloatBytes),
        total(row_max + kFloatBytes) {}

  Val sums;
  Val row_max;
  Val total;
};

// A region is one chunk of the keys, and one query of each head that shares them.
class ChunkEmitter final : public Emitter {
 public:
  explicit ChunkEmitter(Kernel& kernel)
      : k_(kernel),
        scores_(kernel),
        partials_(kernel.operands().views.back().shape),
        lanes_(kernel.machine().lanes()),
        weights_(kernel.reserve_scratch(scores_.group() * kKeysInTile * kFloatBytes)) {}

  Work work() const override {
    const Dim& key_heads = scores_.operand(Attention::kKeys).shape[1];
    Work work = scores_.work({partials_[0], key_heads, partials_[3], partials_[2]}, partials_[2]);
    work.instructions *= 4;  // as it waits for memory
    return work;
  }

  void emit(const Region& region) override {
    first_ = {region[0], region[1] * scores_.group(), region[3]};
    chunk_ = region[2];
    for_each_head([&](const Scores::Query& query, Val /*weights*/) { clear(partial(query)); });
    const auto [start, end] = scores_.visible_keys(first_);
    const Val unit = k_.size(partials_[3] * lanes_);
    const Val length = quotient(no_less_than(end - start, 0) + unit - 1, unit) * lanes_;
    const Val from = start + chunk_ * length;
    const Val to = no_more_than(from + length, end);
    k_.loop(from, to, kKeysInTile, [&](Val key) {
      const Keys keys{key, no_more_than(to - key, kKeysInTile)};
      for_each_head([&](const Scores::Query& query, Val weights) { score(query, keys, weights); });
      for_each_head([&](const Scores::Query& query, Val weights) { weigh(query, keys, weights); });
      for_each_head(
          [&](const Scores::Query& query, Val weights) { add_values(query, keys, weights); });
    });
  }

 private:
  using Keys = Scores::Keys;

  Partial partial(const Scores::Query& query) const { return {k_, scores_, query, chunk_}; }

  void for_each_head(const std::function<void(const Scores::Query&, Val weights)>& body) {
    k_.loop(scores_.group(), [&](Val i) {
      body({first_.batch, first_.head + i, first_.index},
           weights_ + i * (kKeysInTile * kFloatBytes));
    });
  }

  void for_each_column(const std::function<void(Val bytes, Lanes)>& body) {
    k_.sweep(0, scores_.width(), scores_.width(),
             [&](Val i, Lanes lanes) { body(i * kFloatBytes, lanes); });
  }

  void clear(const Partial& partial) {
    for_each_column([&](Val bytes, Lanes lanes) {
      k_.store(partial.sums + bytes, k_.typed(0, kFloat), lanes);
    });
    k_.store(partial.row_max, k_.typed(-HUGE_VAL, kFloat));
    k_.store(partial.total, k_.typed(0, kFloat));
  }

  // Each head fetches its share of the rows from `first` on, while it works on those at `offset`.
  void prefetch_share(Attention::Operand operand, Val first, const Scores::Query& query,
                      Val offset) {
    const int64_t share = ceil_div(lanes_, scores_.group()).constant();
    const Val step = (query.head - first_.head) * (kKeysInTile / lanes_) + quotient(offset, lanes_);
    k_.loop(share, [&](Val i) { scores_.prefetch_row(operand, first_, first + step * share + i); });
  }

  // A lane for each key from `offset` on. Past the last, it is that one again.
  Val products(const Scores::Query& query, const Keys& keys, Val offset) {
    const Val q = scores_.address(Attention::kQueries, query);
    const Val first = scores_.row(Attention::kKeys, first_, keys.first + offset);
    const Val stride = k_.stride(scores_.operand(Attention::kKeys), 2);
    const Val last = keys.count - offset - 1;
    std::vector<Val> sums(lanes_);
    for (int key = 0; key < lanes_; ++key) {
      const Val row = first + no_more_than(key, last) * stride;
      for (int64_t i = 0; i < scores_.depth(); i += lanes_) {
        const Lanes lanes{lanes_, std::min<int64_t>(scores_.depth() - i, lanes_)};
        const Val a = k_.load(kFloat, q + i * kFloatBytes, lanes);
        const Val b = k_.load(kFloat, row + i * kFloatBytes, lanes);
        sums[key] = i == 0 ? a * b : multiply_add(a, b, sums[key]);
      }
    }
    return sum_each(sums);
  }

  void score(const Scores::Query& query, const Keys& keys, Val weights) {
    k_.loop(0, keys.count, lanes_, [&](Val offset) {
      prefetch_share(Attention::kValues, keys.first, query, offset);
      const Lanes lanes{lanes_, keys.count - offset};
      const Val x = scores_.score(products(query, keys, offset), [&](size_t edit) {
        return scores_.load_edit(edit, query, keys.first + offset, lanes);
      });
      k_.store(weights + offset * kFloatBytes, select(k_.mask(lanes), x, -HUGE_VAL), {lanes_});
    });
  }

  void weigh(const Scores::Query& query, const Keys& keys, Val weights) {
    const auto for_each_vector = [&](const std::function<void(Val address, Val x)>& body) {
      k_.loop(weights, weights + keys.count * kFloatBytes, lanes_ * kFloatBytes,
              [&](Val address) { body(address, k_.load(kFloat, address, {lanes_})); });
    };
    const Partial so_far = partial(query);
    const Val before = k_.load(kFloat, so_far.row_max);
    const Var maxima(splat(before, lanes_));
    for_each_vector([&](Val /*address*/, Val x) { maxima.set(no_less_than(maxima.get(), x)); });
    const Val row_max = combine_lanes(Reduction::Max, maxima.get());
    const Var totals(k_.typed(0, kFloat, lanes_));
    for_each_vector([&](Val address, Val x) {
      const Val weight = Scores::weight(x, row_max);
      k_.store(address, weight, {lanes_});
      totals.set(totals.get() + weight);
    });
    const Val rescale = Scores::weight(before, row_max);
    k_.store(so_far.row_max, row_max);
    k_.store(so_far.total, multiply_add(k_.load(kFloat, so_far.total), rescale,
                                        combine_lanes(Reduction::Sum, totals.get())));
    for_each_column([&](Val bytes, Lanes lanes) {
      k_.store(so_far.sums + bytes, k_.load(kFloat, so_far.sums + bytes, lanes) * rescale, lanes);
    });
  }

  void add_values(const Scores::Query& query, const Keys& keys, Val weights) {
    const int64_t max_columns = int64_t{kMaxSums} * lanes_;
    for (int64_t first = 0; first < scores_.width(); first += max_columns) {
      add_columns(query, keys, weights, first, std::min(first + max_columns, scores_.width()));
    }
  }

  void add_columns(const Scores::Query& query, const Keys& keys, Val weights, int64_t from,
                   int64_t to) {
    const auto for_each_sum = [&](const std::function<void(size_t, int64_t bytes, Lanes)>& body) {
      for (int64_t i = from; i < to; i += lanes_) {
        body((i - from) / lanes_, i * kFloatBytes, {lanes_, std::min<int64_t>(to - i, lanes_)});
      }
    };
    std::vector<Var> sums;
    for_each_sum([&](size_t, int64_t, Lanes) { sums.emplace_back(k_.typed(0, kFloat, lanes_)); });
    const Val stride = k_.stride(scores_.operand(Attention::kValues), 2);
    const Var row(scores_.row(Attention::kValues, first_, keys.first));
    k_.loop(0, keys.count, lanes_, [&](Val offset) {
      if (from == 0) prefetch_share(Attention::kKeys, keys.first + kKeysInTile, query, offset);
      k_.loop(offset, no_more_than(offset + lanes_, keys.count), 1, [&](Val key) {
        const Val weight = k_.load(kFloat, weights + key * kFloatBytes);
        for_each_sum([&](size_t i, int64_t bytes, Lanes lanes) {
          sums[i].set(
              multiply_add(weight, k_.load(kFloat, row.get() + bytes, lanes), sums[i].get()));
        });
        row.set(row.get() + stride);
      });
    });
    const Val so_far = partial(query).sums;
    for_each_sum([&](size_t i, int64_t bytes, Lanes lanes) {
      k_.store(so_far + bytes, k_.load(kFloat, so_far + bytes, lanes) + sums[i].get(), lanes);
    });
  }

  Kernel& k_;
  Scores scores_;
  const Shape& partials_;
  int lanes_;
  Val weights_;          // of a tile, for each head
  Scores::Query first_;  // of the region
  Val chunk_;
};

// A region is one query of one head.
class MergeEmitter final : public Emitter {
 public:
  explicit MergeEmitter(Kernel& kernel)
      : k_(kernel),
        scores_(kernel),
        partials_(kernel.operands().views.back().shape),
        rescales_(kernel.reserve_scratch(partials_[3] * kFloatBytes)) {}

  Work work() const override {
    return {{partials_[0], partials_[1], partials_[2]}, ceil_div(element_count(partials_), 2)};
  }

  void emit(const Region& region) override {
    const Scores::Query query{region[0], region[1], region[2]};
    const Val total = rescale(query);
    Expression row =
        Expression(k_, {3}).at({0}, query.batch).at({1}, query.head).at({2}, query.index);
    k_.sweep(0, scores_.width(), scores_.width(), [&](Val column, Lanes lanes) {
      const Var sums(k_.typed(0, kFloat, lanes.width));
      for_each_chunk(query, [&](const Partial& partial, Val rescale) {
        const Val x = k_.load(kFloat, partial.sums + column * kFloatBytes, lanes);
        sums.set(multiply_add(x, k_.load(kFloat, rescale), sums.get()));
      });
      finish_tile(k_, {{{scores_.normalised(sums.get(), total)}}, 1, column, {lanes}},
                  k_.fusion().anchor->output(), 1, [&](Val /*row*/) { return row; });
    });
  }

 private:
  void for_each_chunk(const Scores::Query& query,
                      const std::function<void(const Partial&, Val rescale)>& body) {
    k_.loop(k_.size(partials_[3]),
            [&](Val chunk) { body({k_, scores_, query, chunk}, rescales_ + chunk * kFloatBytes); });
  }

  // Finds the factors that bring the chunks to one scale, and gives their total weight.
  Val rescale(const Scores::Query& query) {
    const auto [first_max, first_total] = scores_.initial(query);
    const Var row_max(first_max);
    for_each_chunk(query, [&](const Partial& partial, Val /*rescale*/) {
      row_max.set(no_less_than(row_max.get(), k_.load(kFloat, partial.row_max)));
    });
    const Var total(scores_.op().has_sinks ? Scores::weight(first_max, row_max.get())
                                           : first_total);
    for_each_chunk(query, [&](const Partial& partial, Val rescale) {
      const Val factor = Scores::weight(k_.load(kFloat, partial.row_max), row_max.get());
      k_.store(rescale, factor);
      total.set(multiply_add(k_.load(kFloat, partial.total), factor, total.get()));
    });
    return total.get();
  }

  Kernel& k_;
  Scores scores_;
  const Shape& partials_;
  Val rescales_;
};

}  // namespace

AnyEmitter SplitAttentionConfig::emitter(Kernel& k) const {
  if (merges) return std::make_unique<MergeEmitter>(k);
  return std::make_unique<ChunkEmitter>(k);
}

}  // namespace kiln::cpu
