// The spelling of Dims. Ops are compared by their text, so unequal Dims never share one.
#include <algorithm>
#include <cctype>

#include "base/format.h"
#include "ir/dim_terms.h"

namespace kiln {
namespace {

// Models give sizes names such as "2*n", which must not pass for expressions.
std::string spell(const Symbol& symbol) {
  const std::string& name = symbol.name;
  const bool plain = !name.empty() && std::isdigit(static_cast<unsigned char>(name[0])) == 0 &&
                     std::all_of(name.begin(), name.end(),
                                 [](unsigned char c) { return std::isalnum(c) != 0 || c == '_'; });
  return plain ? name : format("{:?}", name);
}

std::string spell_operand(const Dim& dim) {
  const bool bare = dim.is_constant() || dim.as_symbol() != nullptr;
  return bare ? to_string(dim) : "(" + to_string(dim) + ")";
}

std::string spell(const Atom& atom, bool stands_alone) {
  if (atom.kind == Atom::Kind::Symbol) return spell(atom.symbol);
  if (atom.is_heavy()) return format("#{:016x}{:016x}", atom.identity.first, atom.identity.second);
  if (atom.kind == Atom::Kind::Quotient) {
    const std::string text =
        spell_operand(atom.operands[0]) + "/" + spell_operand(atom.operands[1]);
    return stands_alone ? text : "(" + text + ")";
  }
  return format("{}({})", atom.kind == Atom::Kind::Min ? "min" : "max",
                join(atom.operands, [](const Dim& dim) { return to_string(dim); }));
}

}  // namespace

std::string to_string(const Dim& dim) {
  const int64_t offset = DimAlgebra::offset(dim);
  if (dim.is_constant()) return std::to_string(offset);
  std::string text;
  for (const Term& term : DimAlgebra::terms(dim)) {
    const bool leads = text.empty();
    if (term.coefficient < 0)
      text += leads ? "-" : " - ";
    else if (!leads)
      text += " + ";
    if (std::abs(term.coefficient) != 1) text += format("{}*", std::abs(term.coefficient));
    const bool alone =
        term.factors.size() == 1 && (term.coefficient == 1 || (term.coefficient == -1 && !leads));
    text += join(term.factors, [&](const auto& factor) { return spell(*factor, alone); }, "*");
  }
  if (offset > 0) text += format(" + {}", offset);
  if (offset < 0) text += format(" - {}", -static_cast<uint64_t>(offset));
  return text;
}

}  // namespace kiln
