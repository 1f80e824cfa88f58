#pragma once

#include "base/pattern.h"
#include "ir/op.h"

// Primitives that cut strings, which are two operands as in strings.h, into tokens.
//
// Results: the tokens' spans in the same pool, along a new last axis and padded with ""; and how
// many tokens each string has. `width` is a new symbol for the most that any has.
namespace kiln {

// An empty string has no tokens.
struct SplitStrings {
  Dim width;
  std::string delimiter;  // if empty, any run of ASCII white space, which also goes at both ends
  int64_t max_splits;

  static constexpr std::string_view kName = "split_strings";
  void fields(Fields& f) const;
  Types infer(const Types& inputs) const;
  void evaluate(Evaluation& e) const;
  Shape binds() const { return {width}; }
};

// The tokens are the matches of a pattern, or else what is left between those of each pattern in
// turn. With no pattern, they are the characters.
struct Tokenize {
  Dim width;
  std::vector<Pattern> patterns;
  bool are_separators;
  int64_t min_characters;  // at least 1; shorter tokens are dropped

  static constexpr std::string_view kName = "tokenize";
  void fields(Fields& f) const;
  Types infer(const Types& inputs) const;
  void evaluate(Evaluation& e) const;
  Shape binds() const { return {width}; }
};

}  // namespace kiln
