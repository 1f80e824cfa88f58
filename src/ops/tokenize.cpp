#include "ops/tokenize.h"

#include <algorithm>

#include "base/error.h"
#include "base/stop.h"
#include "ops/rules.h"
#include "ops/string_tensor.h"
#include "ops/strings.h"

namespace kiln {
namespace {

using Tokens = std::vector<std::string_view>;

Types token_types(std::string_view op, const Types& inputs, const Dim& width) {
  expect_operands(op, inputs, 2);
  const Shape shape = strings_shape(op, inputs);
  Shape padded = shape;
  padded.push_back(width);
  return {{DType::I64, padded}, {DType::I64, shape}};
}

void write_tokens(const Dim& width, Evaluation& e,
                  const std::function<Tokens(std::string_view)>& cut) {
  const StringReader x(e.input(0), e.input(1));
  auto* counts = e.output(1).mutable_data<int64_t>();
  Sizes spans;
  int64_t most = 0;
  for (int64_t i = 0; i < x.size(); ++i) {
    const Tokens tokens = cut(x[i]);
    for (const std::string_view token : tokens) spans.push_back(x.span_of(token));
    counts[i] = std::ssize(tokens);
    most = std::max(most, counts[i]);
  }
  e.bind(width, most);
  auto* row = e.output(0).mutable_data<int64_t>();
  auto next = spans.begin();
  for (int64_t i = 0; i < x.size(); next += counts[i++]) {
    row = std::fill_n(std::copy_n(next, counts[i], row), most - counts[i], 0);
  }
}

Tokens split_at(std::string_view delimiter, std::string_view text, int64_t max_splits) {
  const bool at_space = delimiter.empty();
  if (at_space) text = trimmed(text);
  if (text.empty()) return {};
  for (Tokens tokens;;) {
    if (at_space) text.remove_prefix(text.find_first_not_of(kWhitespace));
    size_t end = std::string_view::npos;
    if (std::ssize(tokens) < max_splits)
      end = at_space ? text.find_first_of(kWhitespace) : text.find(delimiter);
    tokens.push_back(text.substr(0, end));
    if (end == std::string_view::npos) return tokens;
    text.remove_prefix(end + delimiter.size());
  }
}

Tokens characters_of(std::string_view text) {
  Tokens tokens;
  while (!text.empty()) tokens.push_back(take_character(text));
  return tokens;
}

// Past the end, if there is no character at `position`.
size_t after_character(std::string_view text, size_t position) {
  std::string_view rest = text.substr(position);
  return position + (rest.empty() ? 1 : take_character(rest).size());
}

// Adds the matches of `pattern` in `text`, or what lies between them.
void add_tokens(const Tokenize& op, const Pattern& pattern, std::string_view text, Tokens& tokens) {
  const auto keep = [&](std::string_view token) {
    const bool is_long_enough = character_count(token) >= op.min_characters;
    if (is_long_enough) tokens.push_back(token);
    return is_long_enough;
  };
  for (size_t from = 0; from < text.size();) {
    check_stop();  // since each search may read all that is left
    const std::optional<std::string_view> match = pattern.find(text, from);
    const size_t start = match ? match->data() - text.data() : text.size();
    if (op.are_separators) keep(text.substr(from, start - from));
    const bool is_used = match && (op.are_separators ? !match->empty() : keep(*match));
    from = is_used ? start + match->size() : after_character(text, start);
  }
}

}  // namespace

void SplitStrings::fields(Fields& f) const {
  f.add("width", width);
  f.add("delimiter", escaped(delimiter));
  f.add("max_splits", max_splits);
}

Types SplitStrings::infer(const Types& inputs) const { return token_types(kName, inputs, width); }

void SplitStrings::evaluate(Evaluation& e) const {
  write_tokens(width, e,
               [&](std::string_view text) { return split_at(delimiter, text, max_splits); });
}

void Tokenize::fields(Fields& f) const {
  f.add("width", width);
  f.add(are_separators ? "separators" : "tokens",
        join(patterns, [](const Pattern& pattern) { return escaped(pattern.text()); }));
  f.add("min_characters", min_characters);
}

Types Tokenize::infer(const Types& inputs) const {
  if (min_characters < 1) fail("a token has at least 1 character, not {}", min_characters);
  return token_types(kName, inputs, width);
}

void Tokenize::evaluate(Evaluation& e) const {
  write_tokens(width, e, [&](std::string_view text) {
    if (patterns.empty()) return characters_of(text);
    character_count(text);  // A pattern would pass over what is not UTF-8 without a word.
    Tokens tokens = {text};
    for (const Pattern& pattern : patterns) {
      Tokens finer;
      for (const std::string_view token : tokens) add_tokens(*this, pattern, token, finer);
      tokens = std::move(finer);
    }
    return tokens;
  });
}

}  // namespace kiln
