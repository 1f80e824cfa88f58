#include "ops/selection.h"

#include <algorithm>
#include <array>
#include <bit>
#include <numeric>
#include <span>
#include <utility>

#include "base/error.h"
#include "ir/condition.h"
#include "ops/rules.h"
#include "ops/suppression.h"
#include "ops/wide.h"

namespace kiln {
namespace {

Shape unless_constant(const Dim& count) { return count.is_constant() ? Shape() : Shape{count}; }

void bind_count(const Dim& count, int64_t value, Evaluation& e) {
  if (!count.is_constant()) return e.bind(count, value);
  if (count != value) fail("{} were found, where {} are expected", value, to_string(count));
}

// Keys are unsigned numbers in the order of the elements that they stand for.
constexpr uint64_t kTopBit = uint64_t{1} << 63;
constexpr uint64_t kKeyOfNan = UINT64_MAX;

uint64_t key_of(uint64_t x) { return x; }
uint64_t key_of(int64_t x) { return static_cast<uint64_t>(x) ^ kTopBit; }
uint64_t key_of(double x) {
  if (std::isnan(x)) return kKeyOfNan;
  const auto bits = std::bit_cast<uint64_t>(x);
  // Two's complement of the magnitude, which makes the zeros meet.
  return key_of(static_cast<int64_t>(bits >= kTopBit ? kTopBit - bits : bits));
}

void load_keys(const Tensor& x, int64_t offset, int64_t stride, int64_t count, uint64_t* keys) {
  with_wide_type(x.dtype(), [&]<class Wide>(Wide) {
    std::array<Wide, kChunk> values;
    for (int64_t done = 0; done < count; done += kChunk) {
      const int64_t length = std::min(kChunk, count - done);
      load(x, offset + done * stride, stride, length, values.data());
      for (int64_t i = 0; i < length; ++i) keys[done + i] = key_of(values[i]);
    }
  });
}

using Ranked = std::pair<uint64_t, int64_t>;  // a key and its position

// The elements along the axis of a TopK.
struct Line {
  const Tensor& x;
  int64_t offset;
  int64_t stride;
  int64_t count;
  bool largest;

  uint64_t flip() const { return largest ? UINT64_MAX : 0; }  // makes the best key the least

  // Gives `take` each element that may beat the one whose position it last returned, if not -1. So
  // most elements cost one comparison, and need no key.
  template <class Wide, class Take>
  void sift(Take take) const {
    std::array<Wide, kChunk> values;
    int64_t bar = -1;
    Wide worst{};
    for (int64_t done = 0; done < count; done += kChunk) {
      const int64_t length = std::min(kChunk, count - done);
      load(x, offset + done * stride, stride, length, values.data());
      for (int64_t i = 0; i < length; ++i) {
        if (bar >= 0 && (largest ? values[i] <= worst : values[i] >= worst)) continue;
        const int64_t moved = take(Ranked(key_of(values[i]) ^ flip(), done + i));
        if (std::exchange(bar, moved) == moved) continue;
        worst = bar >= done ? values[bar - done] : element<Wide>(x, offset + bar * stride);
      }
    }
  }
};

// These two put the `k` best at the front of `best`, in order. This one keeps them in order.
template <class Wide>
void find_by_insertion(const Line& line, int64_t k, std::vector<Ranked>& best) {
  best.resize(k + 1);
  int64_t count = 0;
  line.sift<Wide>([&](const Ranked& next) {
    int64_t place = count;
    for (; place > 0 && next.first < best[place - 1].first; --place) best[place] = best[place - 1];
    best[place] = next;
    count = std::min(count + 1, k);
    return count == k ? best[k - 1].second : -1;
  });
}

// This one collects candidates, and drops all but `k` whenever it has twice as many.
template <class Wide>
void find_by_selection(const Line& line, int64_t k, std::vector<Ranked>& best) {
  int64_t bar = -1;
  const auto trim = [&] {
    std::nth_element(best.begin(), best.begin() + k - 1, best.end());
    best.resize(k);
    bar = best.back().second;
  };
  best.clear();
  line.sift<Wide>([&](const Ranked& next) {
    best.push_back(next);
    if (std::ssize(best) == 2 * k) trim();
    return bar;
  });
  if (std::ssize(best) > k) trim();
  std::sort(best.begin(), best.end());
}

// The same elements, for `k` below their number, left in a heap with the worst on top. Nothing
// specifies this order, but it is the one that TensorFlow's users see.
void find_unsorted(const Line& line, int64_t k, std::vector<Ranked>& best) {
  Scratch<uint64_t> storage({line.count});
  load_keys(line.x, line.offset, line.stride, line.count, storage.data());
  const std::span<const uint64_t> keys(storage.data(), line.count);
  const uint64_t flip = line.flip();
  best.clear();
  for (int64_t i = 0; i <= k; ++i) best.emplace_back(keys[i] ^ flip, i);
  std::make_heap(best.begin(), best.end());
  std::pop_heap(best.begin(), best.end());
  best.pop_back();
  for (int64_t i = k + 1; i < std::ssize(keys); ++i) {
    if ((keys[i] ^ flip) >= best.front().first) continue;
    std::pop_heap(best.begin(), best.end());
    best.back() = {keys[i] ^ flip, i};
    std::push_heap(best.begin(), best.end());
  }
}

void find_sorted(const Line& line, int64_t k, std::vector<Ranked>& best) {
  constexpr int64_t kMaxInserted = 16;  // since rising elements would each shift all the others
  with_wide_type(line.x.dtype(), [&]<class Wide>(Wide) {
    (k <= kMaxInserted ? find_by_insertion<Wide> : find_by_selection<Wide>)(line, k, best);
  });
}

// The rows of a matrix in rising order, and where in that order each group of equal ones starts.
struct Groups {
  Sizes rows;
  Sizes starts;  // with the end of the last
};

Groups group_rows(const Tensor& matrix, bool equal_nan) {
  const int64_t width = matrix.sizes()[1];
  Scratch<uint64_t> keys(matrix.sizes());
  load_keys(matrix, 0, 1, matrix.count(), keys.data());
  const auto compare = [&](int64_t a, int64_t b) {
    const uint64_t* first = keys.data() + a * width;
    const uint64_t* second = keys.data() + b * width;
    return std::lexicographical_compare_three_way(first, first + width, second, second + width);
  };
  const auto stands_alone = [&](int64_t row) {
    const uint64_t* first = keys.data() + row * width;
    return !equal_nan && is_float(matrix.dtype()) &&
           std::count(first, first + width, kKeyOfNan) > 0;
  };
  Groups groups{Sizes(matrix.sizes()[0])};
  Sizes& rows = groups.rows;
  std::iota(rows.begin(), rows.end(), 0);
  std::ranges::sort(rows, [&](int64_t a, int64_t b) {
    const std::strong_ordering order = compare(a, b);
    return std::is_eq(order) ? a < b : std::is_lt(order);
  });
  for (int64_t i = 0; i < std::ssize(rows); ++i) {
    if (i == 0 || std::is_neq(compare(rows[i - 1], rows[i])) || stands_alone(rows[i]))
      groups.starts.push_back(i);
  }
  groups.starts.push_back(std::ssize(rows));
  return groups;
}

}  // namespace

void TopK::fields(Fields& f) const {
  f.add("axis", int64_t{axis});
  f.add("k", k);
  f.add("largest", int64_t{largest});
  if (!sorted) f.add("sorted", int64_t{0});
}

Types TopK::infer(const Types& inputs) const {
  expect_operands(kName, inputs, 1);
  expect_distinct_axes(kName, {axis}, inputs[0]);
  Shape shape = inputs[0].shape;
  if (k.upper() < 0 || never(at_most(k, shape[axis]))) {
    fail("{} cannot take {} from axis {} of {}", kName, to_string(k), axis, to_string(inputs[0]));
  }
  shape[axis] = k;
  return {{DType::I64, shape}};
}

void TopK::evaluate(Evaluation& e) const {
  const int64_t taken = e.size(k);
  Tensor& result = checked_output(TopK{axis, taken, largest}, e);
  if (result.count() == 0) return;
  const Tensor& x = e.input(0);
  const int64_t size = x.sizes()[axis];
  const int64_t inner = row_major_strides(x.sizes())[axis];
  const int64_t lines = x.count() / size;
  std::vector<Ranked> best;
  for (int64_t line = 0; line < lines; ++line) {
    const int64_t outer = line / inner;
    (sorted || taken == size ? find_sorted : find_unsorted)(
        {x, outer * size * inner + line % inner, inner, size, largest}, taken, best);
    int64_t* positions = result.mutable_data<int64_t>() + outer * taken * inner + line % inner;
    for (int64_t i = 0; i < taken; ++i) positions[i * inner] = best[i].second;
  }
}

void NonZero::fields(Fields& f) const { f.add("count", count); }

Shape NonZero::binds() const { return unless_constant(count); }

Types NonZero::infer(const Types& inputs) const {
  expect_operands(kName, inputs, 1);
  if (inputs[0].dtype != DType::Bool)
    fail("{} takes bool, but has {}", kName, to_string(inputs[0]));
  return {{DType::I64, {count, inputs[0].rank()}}};
}

void NonZero::evaluate(Evaluation& e) const {
  const Tensor& x = e.input(0);
  const auto* flags = x.data<uint8_t>();
  const int64_t total = x.count();
  bind_count(count, total - std::count(flags, flags + total, 0), e);
  auto* next = e.output().mutable_data<int64_t>();
  if (x.rank() == 0) return;

  const int64_t width = x.sizes().back();
  Sizes row(x.rank() - 1);
  for (int64_t start = 0; start < total; start += width) {
    for (int64_t i = 0; i < width; ++i) {
      if (flags[start + i] == 0) continue;
      for (const int64_t coordinate : row) *next++ = coordinate;
      *next++ = i;
    }
    for (size_t axis = row.size(); axis-- > 0 && ++row[axis] == x.sizes()[axis];) row[axis] = 0;
  }
}

void Unique::fields(Fields& f) const {
  f.add("count", count);
  f.add("sorted", int64_t{sorted});
  f.add("equal_nan", int64_t{equal_nan});
}

Shape Unique::binds() const { return unless_constant(count); }

Types Unique::infer(const Types& inputs) const {
  expect_operands(kName, inputs, 1);
  if (inputs[0].rank() != 2) fail("{} takes a matrix, but has {}", kName, to_string(inputs[0]));
  return {{DType::I64, {count}}, {DType::I64, {inputs[0].shape[0]}}, {DType::I64, {count}}};
}

void Unique::evaluate(Evaluation& e) const {
  const Groups groups = group_rows(e.input(0), equal_nan);
  const auto first_row = [&](int64_t group) { return groups.rows[groups.starts[group]]; };
  Sizes order(groups.starts.size() - 1);
  std::iota(order.begin(), order.end(), 0);
  if (!sorted) std::ranges::sort(order, {}, first_row);

  bind_count(count, std::ssize(order), e);
  auto* firsts = e.output(0).mutable_data<int64_t>();
  auto* group_of = e.output(1).mutable_data<int64_t>();
  auto* sizes = e.output(2).mutable_data<int64_t>();
  for (int64_t i = 0; i < std::ssize(order); ++i) {
    const int64_t start = groups.starts[order[i]];
    firsts[i] = first_row(order[i]);
    sizes[i] = groups.starts[order[i] + 1] - start;
    for (int64_t member = 0; member < sizes[i]; ++member) group_of[groups.rows[start + member]] = i;
  }
}

void NonMaxSuppression::fields(Fields& f) const {
  f.add("count", count);
  f.add("most", most);
}

Shape NonMaxSuppression::binds() const { return unless_constant(count); }

Types NonMaxSuppression::infer(const Types& inputs) const {
  if (inputs.size() != 3) expect_operands(kName, inputs, 4);
  for (size_t i = 0; i < inputs.size(); ++i) {
    const int rank = i < 2 ? 3 : 0;
    if (inputs[i].dtype != DType::F32 || inputs[i].rank() != rank) {
      fail("{} takes f32 of rank {} as operand {}, but has {}", kName, rank, i,
           to_string(inputs[i]));
    }
  }
  const Shape& scores = inputs[1].shape;
  if (!std::ranges::equal(inputs[0].shape, Shape{scores[0], scores[2], 4}, may_agree)) {
    fail("{}: the boxes {} do not fit the scores {}", kName, to_string(inputs[0]),
         to_string(inputs[1]));
  }
  return {{DType::I64, {count, 3}}};
}

void NonMaxSuppression::evaluate(Evaluation& e) const {
  infer(types_of(e.inputs()));
  const float overlap = *e.input(2).data<float>();
  if (!(overlap >= 0 && overlap <= 1)) {
    fail("the threshold for the overlap of boxes is {}, but must be from 0 to 1", overlap);
  }
  Suppressor suppressor(
      e.size(most), overlap,
      e.inputs().size() == 4 ? std::optional(*e.input(3).data<float>()) : std::nullopt);

  const Tensor& scores = e.input(1);
  const int64_t classes = scores.sizes()[1];
  const int64_t n = scores.sizes()[2];
  const int64_t total = scores.count();
  Sizes kept;
  for (int64_t line = 0; line * n < total; ++line) {
    const int64_t image = line / classes;
    const float* boxes = e.input(0).data<float>() + image * n * 4;
    for (const int64_t box : suppressor.select(boxes, scores.data<float>() + line * n, n)) {
      kept.insert(kept.end(), {image, line % classes, box});
    }
  }
  bind_count(count, std::ssize(kept) / 3, e);
  std::ranges::copy(kept, e.output().mutable_data<int64_t>());
}

}  // namespace kiln
