// Sums and products of Dims, and their evaluation.
#include "ir/dim.h"

#define XXH_INLINE_ALL
#include <xxhash.h>

#include <algorithm>
#include <iterator>
#include <numeric>
#include <unordered_map>
#include <unordered_set>

#include "base/error.h"
#include "ir/dim_terms.h"

namespace kiln {
namespace {

// Evaluating or freeing a size recurses over its depth, and squaring one doubles its spelling.
constexpr int kMaxDepth = 1024;
constexpr size_t kMaxDegree = 256;
constexpr size_t kMaxTermsOfProduct = 1 << 14;

[[noreturn]] void too_complex() {
  fail("a size depends on the input's sizes in too complex a way; give the input a fixed shape");
}

[[noreturn]] void overflow() { fail("a size overflows 64 bits"); }

int64_t checked_add(int64_t a, int64_t b) {
  int64_t sum = 0;
  if (__builtin_add_overflow(a, b, &sum)) overflow();
  return sum;
}

int64_t checked_multiply(int64_t a, int64_t b) {
  int64_t product = 0;
  if (__builtin_mul_overflow(a, b, &product)) overflow();
  return product;
}

std::strong_ordering compare(const Atom& a, const Atom& b) {
  if (a.depth != b.depth) return a.depth <=> b.depth;
  return a.identity <=> b.identity;
}

// Multiplication preserves this order, as long division needs.
std::strong_ordering compare(const Factors& a, const Factors& b) {
  if (a.size() != b.size()) return b.size() <=> a.size();
  for (size_t i = 0; i < a.size(); ++i) {
    if (const auto order = compare(*a[i], *b[i]); order != 0) return order;
  }
  return std::strong_ordering::equal;
}

std::strong_ordering compare(const Dim& a, const Dim& b) {
  const auto& left = DimAlgebra::terms(a);
  const auto& right = DimAlgebra::terms(b);
  if (left.size() != right.size()) return right.size() <=> left.size();
  for (size_t i = 0; &left != &right && i < left.size(); ++i) {
    if (const auto order = compare(left[i].factors, right[i].factors); order != 0) return order;
    if (const auto order = left[i].coefficient <=> right[i].coefficient; order != 0) return order;
  }
  return DimAlgebra::offset(a) <=> DimAlgebra::offset(b);
}

// Works out an atom's identity, depth, weight and source from its operands.
void summarise(Atom& atom) {
  std::vector<uint64_t> spelling = {static_cast<uint64_t>(atom.kind)};
  for (const Dim& operand : atom.operands) {
    spelling.push_back(DimAlgebra::offset(operand));
    spelling.push_back(DimAlgebra::terms(operand).size());
    for (const Term& term : DimAlgebra::terms(operand)) {
      spelling.push_back(term.coefficient);
      spelling.push_back(term.factors.size());
      for (const auto& factor : term.factors) {
        spelling.push_back(factor->identity.first);
        spelling.push_back(factor->identity.second);
        atom.depth = std::max(atom.depth, factor->depth + 1);
        atom.weight = std::min(atom.weight + factor->weight, kMaxSize);
        atom.from_inputs = atom.from_inputs && factor->from_inputs;
      }
    }
  }
  const XXH128_hash_t hash = XXH3_128bits(spelling.data(), spelling.size() * sizeof(uint64_t));
  atom.identity = {hash.low64, hash.high64};
}

Dim dim_of(Atom atom) {
  return DimAlgebra::sum({{1, {std::make_shared<const Atom>(std::move(atom))}}});
}

// The terms of `dim`, with its offset as one more.
std::vector<Term> all_terms(const Dim& dim) {
  std::vector<Term> terms = DimAlgebra::terms(dim);
  if (DimAlgebra::offset(dim) != 0) terms.push_back({DimAlgebra::offset(dim), {}});
  return terms;
}

class Evaluator {
 public:
  explicit Evaluator(const Bindings& bindings) : bindings_(bindings) {}

  int64_t value(const Dim& dim) {
    __int128 sum = DimAlgebra::offset(dim);
    for (const Term& term : DimAlgebra::terms(dim)) {
      int64_t product = 1;
      for (const auto& factor : term.factors) product = checked_multiply(product, value(*factor));
      if (__builtin_add_overflow(sum, __int128{product} * term.coefficient, &sum)) overflow();
    }
    if (sum < INT64_MIN || sum > INT64_MAX) overflow();
    return static_cast<int64_t>(sum);
  }

 private:
  int64_t value(const Atom& atom) {
    if (atom.kind == Atom::Kind::Symbol) {
      if (atom.symbol.id >= bindings_.size()) fail("size {} has no value yet", atom.symbol.name);
      return bindings_[atom.symbol.id];
    }
    if (!atom.is_heavy()) return compute(atom);
    if (!heavy_values_) heavy_values_.emplace();
    if (const auto it = heavy_values_->find(&atom); it != heavy_values_->end()) return it->second;
    const int64_t result = compute(atom);
    heavy_values_->emplace(&atom, result);
    return result;
  }

  int64_t compute(const Atom& atom) {
    int64_t result = value(atom.operands[0]);
    if (atom.kind == Atom::Kind::Quotient) return floor_quotient(result, value(atom.operands[1]));
    for (size_t i = 1; i < atom.operands.size(); ++i) {
      const int64_t next = value(atom.operands[i]);
      result = atom.kind == Atom::Kind::Min ? std::min(result, next) : std::max(result, next);
    }
    return result;
  }

  const Bindings& bindings_;
  std::optional<std::unordered_map<const Atom*, int64_t>> heavy_values_;
};

}  // namespace

const std::vector<Term>& DimAlgebra::terms(const Dim& dim) {
  static const std::vector<Term> none;
  return dim.terms_ ? dim.terms_->list : none;
}

Interval DimAlgebra::quick_bounds(const Dim& dim) {
  return dim.terms_ ? dim.terms_->bounds : Interval{dim.constant_, dim.constant_};
}

Dim DimAlgebra::sum(std::vector<Term> terms, int64_t offset) {
  std::sort(terms.begin(), terms.end(),
            [](const Term& a, const Term& b) { return compare(a.factors, b.factors) < 0; });
  std::vector<Term> list;
  for (Term& term : terms) {
    if (term.factors.empty()) {
      offset = checked_add(offset, term.coefficient);
    } else if (!list.empty() && compare(list.back().factors, term.factors) == 0) {
      list.back().coefficient = checked_add(list.back().coefficient, term.coefficient);
    } else {
      list.push_back(std::move(term));
    }
  }
  std::erase_if(list, [](const Term& term) { return term.coefficient == 0; });
  Dim result = offset;
  if (list.empty()) return result;
  // Every coefficient can then be negated.
  if (std::any_of(list.begin(), list.end(),
                  [](const Term& t) { return t.coefficient == INT64_MIN; }))
    overflow();
  const Interval bounds = bounds_of(list, offset);
  result.terms_ = std::make_shared<const Dim::Terms>(Dim::Terms{std::move(list), bounds});
  return result;
}

Dim DimAlgebra::atom(Atom::Kind kind, std::vector<Dim> operands, Interval bounds) {
  if (bounds.lower == bounds.upper) return bounds.lower;
  Atom atom{.kind = kind, .operands = std::move(operands), .bounds = bounds};
  summarise(atom);
  if (atom.depth > kMaxDepth) too_complex();
  return dim_of(std::move(atom));
}

bool precedes(const std::shared_ptr<const Atom>& a, const std::shared_ptr<const Atom>& b) {
  return compare(*a, *b) < 0;
}

bool precedes(const Dim& a, const Dim& b) { return compare(a, b) < 0; }

const Atom* as_atom(const Term& term) {
  return term.factors.size() == 1 ? term.factors[0].get() : nullptr;
}

Dim without_term(const Dim& dim, const Term& term) { return dim - DimAlgebra::sum({term}); }

int64_t coefficient_gcd(const Dim& dim) {
  int64_t result = 0;
  for (const Term& term : DimAlgebra::terms(dim)) result = std::gcd(result, term.coefficient);
  return result;
}

int64_t floor_quotient(int64_t a, int64_t b) {
  if (b == 0) return 0;
  if (b == -1) return checked_multiply(a, b);
  return a / b - (a % b != 0 && (a < 0) != (b < 0) ? 1 : 0);
}

Dim::Dim(Symbol symbol) {
  Atom atom{.kind = Atom::Kind::Symbol,
            .bounds = {symbol.min, symbol.max},
            .identity = {symbol.id, 0},
            .from_inputs = symbol.from_inputs};
  atom.symbol = std::move(symbol);
  *this = dim_of(std::move(atom));
}

int64_t Dim::constant() const {
  if (!is_constant()) fail("size {} must be a constant", to_string(*this));
  return constant_;
}

const Symbol* Dim::as_symbol() const {
  if (is_constant() || constant_ != 0 || terms_->list.size() != 1) return nullptr;
  const Term& term = terms_->list[0];
  const Atom* atom = as_atom(term);
  const bool bare = term.coefficient == 1 && atom != nullptr && atom->kind == Atom::Kind::Symbol;
  return bare ? &atom->symbol : nullptr;
}

int64_t Dim::evaluate(const Bindings& bindings) const {
  return is_constant() ? constant_ : Evaluator(bindings).value(*this);
}

std::vector<const Symbol*> Dim::symbols() const {
  if (is_constant()) return {};
  std::vector<const Symbol*> found;
  std::unordered_set<const Atom*> seen;
  std::vector<const Dim*> pending = {this};
  while (!pending.empty()) {
    const Dim& dim = *pending.back();
    pending.pop_back();
    for (const Term& term : DimAlgebra::terms(dim)) {
      for (const auto& factor : term.factors) {
        if (!seen.insert(factor.get()).second) continue;
        if (factor->kind == Atom::Kind::Symbol) found.push_back(&factor->symbol);
        for (const Dim& operand : factor->operands) pending.push_back(&operand);
      }
    }
  }
  std::sort(found.begin(), found.end(), [](auto* a, auto* b) { return a->id < b->id; });
  found.erase(
      std::unique(found.begin(), found.end(), [](auto* a, auto* b) { return a->id == b->id; }),
      found.end());
  return found;
}

bool Dim::from_inputs() const {
  for (const Term& term : DimAlgebra::terms(*this)) {
    for (const auto& factor : term.factors) {
      if (!factor->from_inputs) return false;
    }
  }
  return true;
}

Dim& Dim::operator+=(const Dim& other) { return *this = *this + other; }
Dim& Dim::operator*=(const Dim& other) { return *this = *this * other; }

bool operator==(const Dim& a, const Dim& b) {
  return a.constant_ == b.constant_ && (a.terms_ == b.terms_ || compare(a, b) == 0);
}

Dim operator+(const Dim& a, const Dim& b) {
  const int64_t offset = checked_add(DimAlgebra::offset(a), DimAlgebra::offset(b));
  if (a.is_constant() && b.is_constant()) return offset;
  std::vector<Term> terms = DimAlgebra::terms(a);
  terms.insert(terms.end(), DimAlgebra::terms(b).begin(), DimAlgebra::terms(b).end());
  return DimAlgebra::sum(std::move(terms), offset);
}

Dim operator-(const Dim& a, const Dim& b) { return a + -b; }
Dim operator-(const Dim& a) { return a * -1; }

Dim operator*(const Dim& a, const Dim& b) {
  if (a.is_constant() && b.is_constant()) return checked_multiply(a.constant(), b.constant());
  if (a == 1) return b;
  if (b == 1) return a;
  std::vector<Term> terms;
  const std::vector<Term> left = all_terms(a);
  const std::vector<Term> right = all_terms(b);
  if (!a.is_constant() && !b.is_constant() &&
      (left.size() * right.size() > kMaxTermsOfProduct ||
       left[0].factors.size() + right[0].factors.size() > kMaxDegree)) {
    too_complex();
  }
  for (const Term& x : left) {
    for (const Term& y : right) {
      Term product{checked_multiply(x.coefficient, y.coefficient), {}};
      std::merge(x.factors.begin(), x.factors.end(), y.factors.begin(), y.factors.end(),
                 std::back_inserter(product.factors),
                 [](auto& p, auto& q) { return precedes(p, q); });
      terms.push_back(std::move(product));
    }
  }
  return DimAlgebra::sum(std::move(terms));
}

}  // namespace kiln
