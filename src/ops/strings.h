#pragma once

#include "base/pattern.h"
#include "base/unicode.h"
#include "ir/op.h"

// Primitives on strings. They have no kernels. Each tensor of strings is two operands or results,
// its spans and then its pool (see string_tensor.h). `bytes` is a new symbol for a pool's size.
namespace kiln {

// Of one or more tensors of one shape, the strings at each position, end to end. The new pool holds
// nothing else.
struct JoinStrings {
  Dim bytes;

  static constexpr std::string_view kName = "join_strings";
  void fields(Fields& f) const;
  Types infer(const Types& inputs) const;
  void evaluate(Evaluation& e) const;
  Shape binds() const { return {bytes}; }
};

struct ChangeCase {
  Dim bytes;
  CaseMapping mapping;

  static constexpr std::string_view kName = "change_case";
  void fields(Fields& f) const;
  Types infer(const Types& inputs) const;
  void evaluate(Evaluation& e) const;
  Shape binds() const { return {bytes}; }
};

// Numbers in decimal: floats with 8 significant digits, or as "NaN", "INF" and "-INF".
struct FormatNumbers {
  Dim bytes;

  static constexpr std::string_view kName = "format_numbers";
  void fields(Fields& f) const;
  Types infer(const Types& inputs) const;
  void evaluate(Evaluation& e) const;
  Shape binds() const { return {bytes}; }
};

// The reverse, to f64, i64 or u64. A string that is no number fails the run.
struct ParseNumbers {
  DType dtype;

  static constexpr std::string_view kName = "parse_numbers";
  void fields(Fields& f) const;
  Types infer(const Types& inputs) const;
  void evaluate(Evaluation& e) const;
};

// Compares two tensors of one shape.
struct EqualStrings {
  static constexpr std::string_view kName = "equal_strings";
  void fields(Fields& /*f*/) const {}
  Types infer(const Types& inputs) const;
  void evaluate(Evaluation& e) const;
};

// Whether all of each string matches.
struct MatchStrings {
  Pattern pattern;

  static constexpr std::string_view kName = "match_strings";
  void fields(Fields& f) const;
  Types infer(const Types& inputs) const;
  void evaluate(Evaluation& e) const;
};

// For each string, how many different ones in the tensor come before it in the order of bytes.
struct RankStrings {
  static constexpr std::string_view kName = "rank_strings";
  void fields(Fields& /*f*/) const {}
  Types infer(const Types& inputs) const;
  void evaluate(Evaluation& e) const;
};

// The shape of the strings that `inputs` are. It throws unless they are such, and may all agree.
Shape strings_shape(std::string_view op, const Types& inputs);

// Printable ASCII in quotes, which differs for any two texts.
std::string escaped(std::string_view text);

}  // namespace kiln
