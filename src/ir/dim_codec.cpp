#include "ir/dim_codec.h"

#include <algorithm>
#include <unordered_map>
#include <utility>

#include "base/error.h"
#include "ir/dim_terms.h"

// An atom is spelled out where it first appears, and is its number from then on.
namespace kiln {
namespace {

constexpr int64_t kNewAtom = -1;

struct Encoder {
  std::vector<int64_t> words;
  std::unordered_map<const Atom*, int64_t> numbers;

  void add(const Shape& dims) {
    words.push_back(std::ssize(dims));
    for (const Dim& dim : dims) {
      words.insert(words.end(), {DimAlgebra::offset(dim), std::ssize(DimAlgebra::terms(dim))});
      for (const Term& term : DimAlgebra::terms(dim)) {
        words.insert(words.end(), {term.coefficient, std::ssize(term.factors)});
        for (const auto& factor : term.factors) add(*factor);
      }
    }
  }

  void add(const Atom& atom) {
    if (numbers.contains(&atom)) return words.push_back(numbers[&atom]);
    words.insert(words.end(), {kNewAtom, static_cast<int64_t>(atom.kind)});
    if (atom.kind == Atom::Kind::Symbol) {
      words.push_back(atom.symbol.id);
    } else {
      words.insert(words.end(), {atom.bounds.lower, atom.bounds.upper});
      add(atom.operands);
    }
    numbers.emplace(&atom, numbers.size());
  }
};

struct Decoder {
  std::span<const int64_t> words;
  const std::vector<Symbol>& symbols;
  Factors atoms;

  int64_t next() {
    if (words.empty()) fail("internal error: a list of sizes is cut short");
    return std::exchange(words, words.subspan(1)).front();
  }

  Shape dims() {
    Shape all(next());
    for (Dim& dim : all) {
      const int64_t offset = next();
      std::vector<Term> terms(next());
      for (Term& term : terms) {
        term.coefficient = next();
        term.factors.resize(next());
        for (auto& factor : term.factors) factor = atom();
      }
      dim = DimAlgebra::sum(std::move(terms), offset);
    }
    return all;
  }

  std::shared_ptr<const Atom> atom() {
    if (const int64_t number = next(); number != kNewAtom) return atoms.at(number);
    const auto kind = static_cast<Atom::Kind>(next());
    const Dim dim = kind == Atom::Kind::Symbol ? symbol() : compound(kind);
    return atoms.emplace_back(DimAlgebra::terms(dim).at(0).factors.at(0));
  }

  Dim symbol() {
    const auto found = std::ranges::find(symbols, next(), &Symbol::id);
    if (found == symbols.end()) fail("internal error: a size has an unknown symbol");
    return Dim(*found);
  }

  Dim compound(Atom::Kind kind) {
    const Interval bounds{next(), next()};
    return DimAlgebra::atom(kind, dims(), bounds);
  }
};

}  // namespace

std::vector<int64_t> encode_dims(const Shape& dims) {
  Encoder encoder;
  encoder.add(dims);
  return std::move(encoder.words);
}

Shape decode_dims(std::span<const int64_t> words, const std::vector<Symbol>& symbols) {
  return Decoder{words, symbols}.dims();
}

}  // namespace kiln
