#include <cmath>
#include <map>

#include "targets/cpu/kernels/attention/attention.h"
#include "targets/cpu/kernels/attention/scores.h"
#include "targets/cpu/kernels/tile.h"

namespace kiln::cpu {
namespace {

// Every height of a register tile divides it, and so does every number of lanes.
constexpr int64_t kKeysInTile = 96;
// So far below a query's highest score, a weight is 0 whatever its product.
constexpr double kMaskedDistance = 1e30;

// A region is a few panels of one head's queries. All that it keeps is in lines, which have an
// element for each query of a panel.
class TiledEmitter final : public Emitter {
 public:
  TiledEmitter(Kernel& kernel, const TiledAttentionConfig& config)
      : k_(kernel),
        config_(config),
        scores_(kernel),
        lanes_(kernel.machine().lanes()),
        width_(int64_t{config.tile.vectors} * lanes_),
        line_bytes_(width_ * kFloatBytes),
        queries_(lines_of_each_panel(round_up(scores_.depth(), lanes_).constant())),
        sums_(lines_of_each_panel(round_up(scores_.width(), lanes_).constant())),
        row_maxima_(lines_of_each_panel(1)),
        totals_(lines_of_each_panel(1)),
        starts_(lines_of_each_panel(2)),
        ends_(lines_of_each_panel(2)),
        ranges_(lines_of_each_panel(1)),
        weights_(kernel.reserve_scratch(kKeysInTile * line_bytes_)),
        rescales_(kernel.reserve_scratch(line_bytes_)) {
    for (size_t i = 0; i < scores_.op().edits.size(); ++i) {
      edits_.push_back(varies_by_query(i) ? k_.reserve_scratch(kKeysInTile * line_bytes_) : Val());
    }
    for (const auto operand : {Attention::kKeys, Attention::kValues}) {
      const View& view = scores_.operand(operand);
      if (config.panels == 1 || view.strides[2] == view.shape[3]) continue;
      staged_[operand] = k_.reserve_scratch(kKeysInTile * row_bytes(operand));
    }
  }

  Work work() const override {
    const Shape& shape = k_.fusion().shape;
    return scores_.work(
        {shape[0], shape[1], ceil_div(ceil_div(config_.queries, width_), config_.panels)},
        config_.queries);
  }

  void emit(const Region& region) override {
    const Val block = k_.size(config_.panels * width_);
    corner_ = {region[0], region[1], region[2] * block};
    const Val count = no_more_than(block, k_.size(config_.queries) - corner_.index);
    const Val panels = quotient(count + (width_ - 1), width_);
    const Var start(k_, k_.size(scores_.keys()));
    const Var end(k_, 0);
    k_.loop(panels, [&](Val panel) {
      begin_panel(panel);
      start.set(no_more_than(start.get(), range_of(panel).start));
      end.set(no_less_than(end.get(), range_of(panel).end));
    });
    k_.loop(start.get(), end.get(), kKeysInTile, [&](Val key) {
      stage_rows({key, no_more_than(end.get() - key, kKeysInTile)});
      k_.loop(panels, [&](Val panel) { add_tile(panel, key); });
    });
    k_.loop(panels, [&](Val panel) { finish_panel(panel); });
  }

 private:
  struct Lines {
    Val start;
    int64_t panel_bytes;

    Val of(Val panel) const { return start + panel * panel_bytes; }
  };
  using Keys = Scores::Keys;  // that a panel's queries may see

  Lines lines_of_each_panel(int64_t count) {
    return {k_.reserve_scratch(config_.panels * count * line_bytes_), count * line_bytes_};
  }

  bool varies_by_query(size_t edit) const {
    return scores_.operand(Attention::kFirstEdit + edit).strides[2] != 0;
  }

  // Past the last query, it is that one again.
  Scores::Query query(Val panel, Val number) const {
    const Val index = corner_.index + panel * width_ + number;
    return {corner_.batch, corner_.head, no_more_than(index, k_.size(config_.queries) - 1)};
  }

  Val load(Val line, Val vector) const {
    return k_.load(kFloat, line + vector * (lanes_ * kFloatBytes), {lanes_});
  }
  void store(Val line, Val vector, Val x) const {
    k_.store(line + vector * (lanes_ * kFloatBytes), x, {lanes_});
  }

  // Turns a vector for each query of the panel into as many lines as it has lanes.
  void store_transposed(Val panel, Val lines, const std::function<Val(const Scores::Query&)>& row) {
    k_.loop(config_.tile.vectors, [&](Val vector) {
      std::vector<Val> rows(lanes_);
      for (int i = 0; i < lanes_; ++i) rows[i] = row(query(panel, vector * lanes_ + i));
      rows = transposed(rows);
      for (int i = 0; i < lanes_; ++i) store(lines + i * line_bytes_, vector, rows[i]);
    });
  }

  void begin_panel(Val panel) {
    k_.sweep(0, scores_.depth(), scores_.depth(), [&](Val i, Lanes lanes) {
      store_transposed(panel, queries_.of(panel) + i * line_bytes_, [&](const Scores::Query& q) {
        return k_.load(kFloat, scores_.address(Attention::kQueries, q) + i * kFloatBytes, lanes);
      });
    });
    k_.loop(sums_.panel_bytes / kFloatBytes / lanes_,
            [&](Val i) { store(sums_.of(panel), i, k_.typed(0, kFloat)); });
    const auto [row_max, total] = scores_.initial(corner_);
    for (int v = 0; v < config_.tile.vectors; ++v) {
      store(row_maxima_.of(panel), v, row_max);
      store(totals_.of(panel), v, total);
    }
    list_ranges(panel);
  }

  bool has_ranges() const { return scores_.op().has_starts || scores_.op().has_ends; }

  void list_ranges(Val panel) {
    if (!has_ranges()) return;
    const Var first_start(k_, k_.size(scores_.keys()));
    const Var last_end(k_, 0);
    k_.loop(width_, [&](Val i) {
      const auto [start, end] = scores_.visible_keys(query(panel, i));
      k_.store(starts_.of(panel) + i * kAddressBytes, start);
      k_.store(ends_.of(panel) + i * kAddressBytes, end);
      first_start.set(no_more_than(first_start.get(), start));
      last_end.set(no_less_than(last_end.get(), end));
    });
    k_.store(ranges_.of(panel), first_start.get());
    k_.store(ranges_.of(panel) + kAddressBytes, last_end.get());
  }

  Scores::Range range_of(Val panel) const {
    if (!has_ranges()) return {0, k_.size(scores_.keys())};
    return {k_.load(DType::I64, ranges_.of(panel)),
            k_.load(DType::I64, ranges_.of(panel) + kAddressBytes)};
  }

  int64_t row_bytes(Attention::Operand operand) const {
    return scores_.operand(operand).shape[3].constant() * kFloatBytes;
  }

  // Rows that lie among those of other heads fall into a few sets of the cache, and evict each
  // other.
  void stage_rows(const Keys& tile) {
    first_staged_ = tile.first;
    for (const auto& [operand, start] : staged_) {
      const Dim& count = scores_.operand(operand).shape[3];
      k_.loop(tile.first, tile.first + tile.count, 1, [&](Val key) {
        const Val from = scores_.row(operand, corner_, key);
        k_.sweep(0, k_.size(count), count, [&](Val i, Lanes lanes) {
          k_.store(row(operand, key) + i * kFloatBytes,
                   k_.load(kFloat, from + i * kFloatBytes, lanes), lanes);
        });
      });
    }
  }

  Val row(Attention::Operand operand, Val key) const {
    if (!staged_.contains(operand)) return scores_.row(operand, corner_, key);
    return staged_.at(operand) + (key - first_staged_) * row_bytes(operand);
  }

  Val row_stride(Attention::Operand operand) const {
    return staged_.contains(operand) ? row_bytes(operand) : k_.stride(scores_.operand(operand), 2);
  }

  void add_tile(Val panel, Val key) {
    const auto [start, end] = range_of(panel);
    const Val first = no_less_than(key, start);
    const Keys keys{first, no_more_than(key + kKeysInTile, end) - first};
    k_.when(keys.count > 0, [&] {
      k_.when(is_visible(panel, keys), [&] {
        multiply_keys(panel, keys);
        stage_edits(panel, keys);
        k_.loop(config_.tile.vectors, [&](Val vector) { weigh(panel, keys, vector); });
        add_values(panel, keys);
      });
    });
  }

  void for_each_vector(const Keys& keys, const std::function<void(Val offset, Lanes)>& body) {
    const Val whole = quotient(keys.count, lanes_) * lanes_;
    k_.loop(0, whole, lanes_, [&](Val i) { body(i, {lanes_}); });
    k_.when(whole < keys.count, [&] { body(whole, {lanes_, keys.count - whole}); });
  }

  // Whether the edits leave any of these keys a weight. One corner mostly tells.
  Val is_visible(Val panel, const Keys& keys) {
    if (edits_.empty()) return 1;
    const auto shows = [&](Val number, Val key, const Lanes& lanes) {
      const Val offsets = scores_.edited(k_.typed(0, kFloat, lanes.width), [&](size_t edit) {
        return scores_.load_edit(edit, query(panel, number), key, lanes);
      });
      const Val row_max = k_.load(kFloat, row_maxima_.of(panel) + number * kFloatBytes);
      const Val is_seen = ~(offsets - row_max < -kMaskedDistance);
      return any(lanes.is_full() ? is_seen : is_seen & k_.mask(lanes));
    };
    const Var found(shows(width_ - 1, keys.first, {}));
    k_.when(~found.get(), [&] {
      k_.loop(width_, [&](Val number) {
        for_each_vector(keys, [&](Val i, Lanes lanes) {
          found.set(found.get() | shows(number, keys.first + i, lanes));
        });
      });
    });
    return found.get();
  }

  void multiply_keys(Val panel, const Keys& keys) {
    k_.loop(0, keys.count, config_.tile.rows, [&](Val first) {
      std::vector<Val> rows(config_.tile.rows);
      for (int i = 0; i < config_.tile.rows; ++i) {
        const Val key = keys.first + no_more_than(first + i, keys.count - 1);
        rows[i] = row(Attention::kKeys, key);
        for (const auto operand : {Attention::kKeys, Attention::kValues})
          scores_.prefetch_row(operand, corner_, key + kKeysInTile);
      }
      RegisterTile products(k_, Arithmetic::plain(kFloat), config_.tile);
      products.accumulate(rows, queries_.of(panel), line_bytes_, scores_.depth());
      products.store(weights_ + first * line_bytes_, line_bytes_);
    });
  }

  // A mask becomes 0 and 1.
  void stage_edits(Val panel, const Keys& keys) {
    for (size_t edit = 0; edit < edits_.size(); ++edit) {
      if (!varies_by_query(edit)) continue;
      for_each_vector(keys, [&](Val i, Lanes lanes) {
        store_transposed(panel, edits_[edit] + i * line_bytes_, [&](const Scores::Query& q) {
          return convert(scores_.load_edit(edit, q, keys.first + i, lanes), kFloat);
        });
      });
    }
  }

  Val edit_at(size_t edit, const Keys& keys, Val key, Val vector) const {
    if (!varies_by_query(edit)) return scores_.load_edit(edit, corner_, keys.first + key, {});
    const Val x = load(edits_[edit] + key * line_bytes_, vector);
    return scores_.operand(Attention::kFirstEdit + edit).dtype() == DType::Bool ? x > 0 : x;
  }

  // Of a vector of queries, counted from the first of `keys`.
  Val bounds(Val line, const Keys& keys, Val vector) const {
    const Val all = k_.load(DType::I64, line + vector * (lanes_ * kAddressBytes), {lanes_});
    return convert(no_more_than(no_less_than(all - keys.first, 0), kKeysInTile), DType::I32);
  }

  // Turns the products of a vector of queries into scores, and gives the highest of each.
  Val score(Val panel, const Keys& keys, Val vector) {
    const Attention& op = scores_.op();
    const Val starts = op.has_starts ? bounds(starts_.of(panel), keys, vector) : Val();
    const Val ends = op.has_ends ? bounds(ends_.of(panel), keys, vector) : Val();
    const Var row_max(load(row_maxima_.of(panel), vector));
    k_.loop(keys.count, [&](Val key) {
      const Val line = weights_ + key * line_bytes_;
      Val x = scores_.score(load(line, vector),
                            [&](size_t edit) { return edit_at(edit, keys, key, vector); });
      if (op.has_starts) x = select(convert(key, DType::I32) >= starts, x, -HUGE_VAL);
      if (op.has_ends) x = select(convert(key, DType::I32) < ends, x, -HUGE_VAL);
      store(line, vector, x);
      row_max.set(no_less_than(row_max.get(), x));
    });
    return row_max.get();
  }

  void weigh(Val panel, const Keys& keys, Val vector) {
    const Val row_max = score(panel, keys, vector);
    const Val rescale = Scores::weight(load(row_maxima_.of(panel), vector), row_max);
    const Var total(k_.typed(0, kFloat, lanes_));
    // Several keys at once hide the latency of exp(). Those past the last get no weight.
    constexpr int kAtOnce = Expression::kJoinedVectors;
    const Val end = weights_ + keys.count * line_bytes_;
    k_.loop(end, weights_ + quotient(keys.count + (kAtOnce - 1), kAtOnce) * (kAtOnce * line_bytes_),
            line_bytes_, [&](Val line) { store(line, vector, k_.typed(-HUGE_VAL, kFloat)); });
    k_.loop(weights_, end, kAtOnce * line_bytes_, [&](Val line) {
      std::vector<Val> scores(kAtOnce);
      for (int i = 0; i < kAtOnce; ++i) scores[i] = load(line + i * line_bytes_, vector);
      const Val weights = Scores::weight(joined(scores), joined(std::vector(kAtOnce, row_max)));
      for (int i = 0; i < kAtOnce; ++i) {
        store(line + i * line_bytes_, vector, part(weights, i * lanes_, lanes_));
        total.set(total.get() + part(weights, i * lanes_, lanes_));
      }
    });
    store(totals_.of(panel), vector,
          multiply_add(load(totals_.of(panel), vector), rescale, total.get()));
    store(row_maxima_.of(panel), vector, row_max);
    store(rescales_, vector, rescale);
  }

  void add_values(Val panel, const Keys& keys) {
    const Val values = row(Attention::kValues, keys.first);
    const auto add_columns = [&](Val first, int count) {
      std::vector<Val> columns(count);
      for (int i = 0; i < count; ++i) columns[i] = values + first * kFloatBytes + i * kFloatBytes;
      RegisterTile products(k_, Arithmetic::plain(kFloat), {count, config_.tile.vectors});
      products.accumulate(columns, row_stride(Attention::kValues), weights_, line_bytes_,
                          keys.count);
      Val line = sums_.of(panel) + first * line_bytes_;
      for (const std::vector<Val>& row : products.values()) {
        for (int v = 0; v < config_.tile.vectors; ++v)
          store(line, v, multiply_add(load(line, v), load(rescales_, v), row[v]));
        line = line + line_bytes_;
      }
    };
    const int rows = config_.tile.rows;
    const int left_over = static_cast<int>(scores_.width() % rows);
    k_.loop(0, scores_.width() - left_over, rows, [&](Val first) { add_columns(first, rows); });
    if (left_over > 0) add_columns(scores_.width() - left_over, left_over);
  }

  void finish_panel(Val panel) {
    const Expression head = Expression(k_, {3}).at({0}, corner_.batch).at({1}, corner_.head);
    const Val first = corner_.index + panel * width_;
    const Val count = k_.size(config_.queries) - first;
    k_.loop(0, no_more_than(count, width_), lanes_, [&](Val number) {
      const Val total = k_.load(kFloat, totals_.of(panel) + number * kFloatBytes, {lanes_});
      k_.sweep(0, scores_.width(), scores_.width(), [&](Val column, Lanes lanes) {
        const Val lines = sums_.of(panel) + column * line_bytes_ + number * kFloatBytes;
        std::vector<Val> columns(lanes_);
        for (int i = 0; i < lanes_; ++i)
          columns[i] = scores_.normalised(load(lines + i * line_bytes_, 0), total);
        Tile tile{.valid_rows = count - number, .first_column = column, .columns = {lanes}};
        for (const Val row : transposed(columns)) tile.values.push_back({row});
        finish_tile(k_, tile, k_.fusion().anchor->output(), kMaxSize,
                    [&](Val row) { return head.at({2}, first + number + row); });
      });
    });
  }

  Kernel& k_;
  const TiledAttentionConfig& config_;
  Scores scores_;
  int lanes_;
  int64_t width_;  // of a panel
  int64_t line_bytes_;
  Lines queries_;  // a line for each step of the depth
  Lines sums_;     // and for each column of the values
  Lines row_maxima_;
  Lines totals_;
  Lines starts_;  // these two are i64
  Lines ends_;
  Lines ranges_;  // the least start and the greatest end
  Val weights_;   // a line for each key of a tile: first products, then scores
  Val rescales_;
  std::vector<Val> edits_;                    // likewise, of those that vary by query
  std::map<Attention::Operand, Val> staged_;  // dense copies of a tile
  Val first_staged_;
  Scores::Query corner_;  // the region's first
};

}  // namespace

AnyEmitter TiledAttentionConfig::emitter(Kernel& k) const {
  return std::make_unique<TiledEmitter>(k, *this);
}

}  // namespace kiln::cpu
