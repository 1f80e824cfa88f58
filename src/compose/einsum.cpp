#include "compose/einsum.h"

#include <algorithm>
#include <map>

#include "base/error.h"
#include "compose/indexing.h"
#include "compose/reductions.h"
#include "compose/shapes.h"

namespace kiln {
namespace {

// A letter for each axis. The axes under an ellipsis are numbered ..., -2, -1.
using Labels = std::vector<int>;

struct Term {
  Value value;
  Labels labels;
};

constexpr std::string_view kEllipsis = "...";

bool has(const Labels& labels, int label) {
  return std::count(labels.begin(), labels.end(), label) > 0;
}

int axis_of(const Labels& labels, int label) {
  return static_cast<int>(std::find(labels.begin(), labels.end(), label) - labels.begin());
}

Labels operator+(Labels first, const Labels& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

Labels within(Labels labels, const Labels& others) {
  std::erase_if(labels, [&](int label) { return !has(others, label); });
  return labels;
}

Labels without(Labels labels, const Labels& others) {
  std::erase_if(labels, [&](int label) { return has(others, label); });
  return labels;
}

std::string describe(int label) {
  return label < 0 ? "the ellipsis" : format("\"{}\"", static_cast<char>(label));
}

Labels letters(std::string_view text) {
  for (const char c : text) {
    if ((c < 'a' || c > 'z') && (c < 'A' || c > 'Z')) fail("\"{}\" may hold only letters", text);
  }
  return {text.begin(), text.end()};
}

Labels parse_labels(std::string_view text, int ellipsis_rank) {
  const size_t dots = text.find(kEllipsis);
  if (dots == std::string_view::npos) return letters(text);
  return letters(text.substr(0, dots)) + axis_range(-ellipsis_rank, 0) +
         letters(text.substr(dots + kEllipsis.size()));
}

std::vector<Term> parse_terms(std::string_view text, const Values& operands) {
  const auto count = std::count(text.begin(), text.end(), ',') + 1;
  if (count != std::ssize(operands)) fail("it has {} terms for {} inputs", count, operands.size());
  std::vector<Term> terms;
  for (const Value x : operands) {
    const std::string_view own = text.substr(0, text.find(','));
    text.remove_prefix(std::min(own.size() + 1, text.size()));
    const int named = static_cast<int>(parse_labels(own, 0).size());
    terms.push_back({x, parse_labels(own, x.rank() - named)});
    if (std::ssize(terms.back().labels) != x.rank()) {
      fail("\"{}\" does not fit shape {}", own, to_string(x.shape()));
    }
  }
  return terms;
}

Labels labels_from(const std::vector<Term>& terms, size_t first) {
  Labels all;
  for (size_t i = first; i < terms.size(); ++i) all = std::move(all) + terms[i].labels;
  return all;
}

// With no text, the result has the ellipsis and then, in order, the letters that are used once.
Labels parse_result(std::optional<std::string_view> text, Labels used) {
  std::sort(used.begin(), used.end());
  const int ellipsis_rank = used.empty() ? 0 : std::max(-used.front(), 0);
  const auto repeats = [](const Labels& labels, int label) {
    return std::count(labels.begin(), labels.end(), label) > 1;
  };
  Labels result = parse_labels(text.value_or(kEllipsis), ellipsis_rank);
  for (const int label : used) {
    if (!text && label >= 0 && !repeats(used, label)) result.push_back(label);
  }
  for (const int label : result) {
    if (!has(used, label)) fail("the result has {}, but no input does", describe(label));
    if (repeats(result, label)) fail("the result repeats {}", describe(label));
  }
  return result;
}

// Removes axes that have size 1.
Term drop(Builder& b, const Term& term, const Axes& axes) {
  return {squeeze(b, term.value, axes),
          permuted(term.labels, without(all_axes(term.value.rank()), axes))};
}

Term take_diagonals(Builder& b, Term term) {
  for (int axis = term.value.rank() - 1; axis > 0; --axis) {
    const int first = axis_of(term.labels, term.labels[axis]);
    if (first == axis) continue;
    const Value x = term.value;
    b.require(equal(x.dim(first), x.dim(axis)),
              format("the diagonal of {} has sizes {{}} and {{}}", describe(term.labels[axis])),
              {x.dim(first), x.dim(axis)});
    const Value i = positions(b, x.dim(first), first, x.rank());
    term = drop(b, {b.gather(x, {first, axis}, {i, i}), term.labels}, {axis});
  }
  return term;
}

// An axis of size 1 broadcasts, which is the same as not being there.
void drop_broadcast_axes(Builder& b, std::vector<Term>& terms) {
  std::map<int, Dim> sizes;
  for (const auto& [x, labels] : terms) {
    for (int axis = 0; axis < x.rank(); ++axis) {
      const Dim& size = x.dim(axis);
      Dim& common = sizes.try_emplace(labels[axis], 1).first->second;
      if (common == 1) common = size;
      if (size == 1 || b.decide(equal(size, common), true)) continue;
      b.require(either(equal(size, 1), equal(common, 1)),
                format("{} has sizes {{}} and {{}}", describe(labels[axis])), {common, size});
      if (!b.decide(equal(size, 1), true)) common = size;
    }
  }
  for (Term& term : terms) {
    Axes ones;
    for (int axis = 0; axis < term.value.rank(); ++axis) {
      const Dim& size = term.value.dim(axis);
      if (size == 1 || !b.decide(equal(size, sizes[term.labels[axis]]), true)) ones.push_back(axis);
    }
    term = drop(b, term, ones);
  }
}

Term sum_all_but(Builder& b, const Term& term, const Labels& kept) {
  Axes axes;
  for (const int label : without(term.labels, kept)) axes.push_back(axis_of(term.labels, label));
  return drop(b, {sum({b, term.value}, axes), term.labels}, axes);
}

// The size is 1 for a label that the term lacks.
Shape sizes_of(const Term& term, const Labels& labels) {
  Shape shape;
  for (const int label : labels) {
    shape.push_back(has(term.labels, label) ? term.value.dim(axis_of(term.labels, label)) : 1);
  }
  return shape;
}

Value in_order(Builder& b, const Term& term, const Labels& labels) {
  Axes order;
  for (const int label : within(labels, term.labels)) order.push_back(axis_of(term.labels, label));
  return b.reshape(b.transpose(term.value, order), sizes_of(term, labels));
}

Value as_matrices(Builder& b, const Term& term, const Labels& batch, const Labels& rows,
                  const Labels& columns) {
  const Shape matrix = {element_count(sizes_of(term, rows)),
                        element_count(sizes_of(term, columns))};
  return b.reshape(in_order(b, term, batch + rows + columns),
                   joined(sizes_of(term, batch), matrix));
}

Term multiply(Builder& b, Term left, Term right, const Labels& kept) {
  left = sum_all_but(b, left, kept + right.labels);
  right = sum_all_but(b, right, kept + left.labels);
  const Labels inner = without(left.labels, kept);
  if (inner.empty()) {
    const Labels all = within(kept, left.labels + right.labels);
    const Expr first(b, in_order(b, left, all));
    return {first * in_order(b, right, all), all};
  }
  const Labels batch = without(within(left.labels, right.labels), inner);
  const Labels rows = without(left.labels, right.labels);
  const Labels columns = without(right.labels, left.labels);
  const Value first = as_matrices(b, left, batch, rows, inner);
  const Value product = b.matmul(first, as_matrices(b, right, batch, inner, columns));
  return {b.reshape(product, joined(sizes_of(left, batch + rows), sizes_of(right, columns))),
          batch + rows + columns};
}

Value evaluate(Builder& b, std::string_view equation, const Values& operands) {
  const size_t arrow = equation.find("->");
  std::optional<std::string_view> result_text;
  if (arrow != std::string_view::npos) result_text = equation.substr(arrow + 2);
  std::vector<Term> terms = parse_terms(equation.substr(0, arrow), operands);
  const Labels result = parse_result(result_text, labels_from(terms, 0));

  for (Term& term : terms) term = take_diagonals(b, {widened({b, term.value}), term.labels});
  drop_broadcast_axes(b, terms);
  Term total = terms[0];
  for (size_t i = 1; i < terms.size(); ++i) {
    Labels kept = result;
    for (const int label : labels_from(terms, i + 1)) {
      if (!has(kept, label)) kept.push_back(label);
    }
    total = multiply(b, total, terms[i], kept);
  }
  return b.cast(in_order(b, sum_all_but(b, total, result), result), operands[0].dtype());
}

}  // namespace

Value einsum(Builder& b, std::string_view equation, const Values& operands) {
  std::string compact(equation);
  std::erase(compact, ' ');
  return with_context([&] { return format("equation \"{}\"", equation); },
                      [&] { return evaluate(b, compact, operands); });
}

}  // namespace kiln
