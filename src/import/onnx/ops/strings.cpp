#include "ops/strings.h"

#include "compose/indexing.h"
#include "compose/selection.h"
#include "compose/shapes.h"
#include "import/onnx/ops/batch.h"
#include "import/onnx/registry.h"
#include "ops/tokenize.h"

namespace kiln::onnx {
namespace {

Items string_concat(const Node& node, Builder& b) {
  return {concatenated(b, node.strings(0), node.strings(1))};
}

Value regex_full_match(const Node& node, Builder& b) {
  const auto [spans, pool] = node.strings(0);
  return b.add(MatchStrings{Pattern(node.text("pattern"))}, {spans, pool});
}

Dim new_width(Builder& b) { return b.new_symbol("tokens", 0, kMaxPoolBytes + 1); }

Items string_split(const Node& node, Builder& b) {
  const Strings x = node.strings(0);
  const int64_t splits = node.integer("maxsplit", -1);
  const SplitStrings op{new_width(b), node.text("delimiter", ""), splits < 0 ? INT64_MAX : splits};
  const Values results = b.add_multi(op, {x.spans, x.pool});
  return {x.with_spans(results[0]), results[1]};
}

// Locales differ in case only where they know no Unicode, and in the Turkic "i".
CaseMapping case_mapping(const Node& node, bool to_upper) {
  const std::string locale = node.text("locale", "");
  const std::string language = locale.substr(0, locale.find_first_of("_-."));
  if (language == "tr" || language == "az") fail("locale \"{}\" is not supported", locale);
  return {.to_upper = to_upper, .is_ascii_only = locale == "C" || locale == "POSIX"};
}

Strings in_case(Builder& b, const Strings& x, CaseMapping mapping) {
  const Values results = b.add_multi(ChangeCase{new_pool_size(b), mapping}, {x.spans, x.pool});
  return {results[0], results[1]};
}

// Along the last axis. If all are stop words, one empty string is left.
Strings without_stop_words(const Node& node, Builder& b, const Strings& x) {
  std::vector<std::string> stop_words = node.texts("stopwords");
  Strings compared = x;
  if (!node.flag("is_case_sensitive")) {
    const CaseMapping lower = case_mapping(node, /*to_upper=*/false);
    for (std::string& word : stop_words) word = change_case(word, lower);
    compared = in_case(b, x, lower);
  }
  const Expr found(b, as_vector(b, find_strings(b, compared, string_list(stop_words))));
  const int axis = x.spans.rank() - 1;
  const Value kept = compress(b, x.spans, equal(found, Dim(std::ssize(stop_words))), axis);
  const Shape before(axis + 1, 0);
  Shape after = before;
  after[axis] = max(min(x.spans.dim(axis), 1) - kept.dim(axis), 0);
  return x.with_spans(b.pad(kept, before, after, b.scalar(DType::I64, 0)));
}

Items string_normalizer(const Node& node, Builder& b) {
  Strings x = node.strings(0);
  require_rank_1_or_2(x.spans);
  if (x.spans.rank() == 2) require_shape(b, "the input", x.spans, {1, x.spans.dim(1)});
  if (node.has("stopwords") && !node.texts("stopwords").empty()) x = without_stop_words(node, b, x);
  const auto to_upper = node.choice<std::optional<bool>>(
      "case_change_action", {{"NONE", std::nullopt}, {"LOWER", false}, {"UPPER", true}});
  return {to_upper ? in_case(b, x, case_mapping(node, *to_upper)) : x};
}

// The expression "." and the one separator "" both ask for characters, even those that end a line.
std::vector<Pattern> token_patterns(const Node& node) {
  const bool are_separators = node.has("separators");
  const auto texts = are_separators ? node.texts("separators") : std::vector{node.text("tokenexp")};
  if (texts.empty()) fail(R"(attribute "separators" is empty)");
  if (texts.size() == 1 && texts[0] == (are_separators ? "" : ".")) return {};
  return {texts.begin(), texts.end()};
}

// With `mark`, each string's tokens lie between two control characters, unless no string has any.
Items tokenizer(const Node& node, Builder& b) {
  const Strings x = node.strings(0);
  require_rank_1_or_2(x.spans);
  const Dim width = new_width(b);
  const Values cut = b.add_multi(
      Tokenize{width, token_patterns(node), node.has("separators"), node.integer("mincharnum")},
      {x.spans, x.pool});
  const Strings extras = constant_strings(b, string_list({node.text("pad_value"), "\x02", "\x03"}));
  const std::vector<Strings> both = in_one_pool(b, {x.with_spans(cut[0]), extras});
  const auto extra = [&](int which) { return b.slice(both[1].spans, 0, which, 1); };

  const int axis = x.spans.rank();
  const Expr count(b, unsqueeze(b, cut[1], {axis}));
  if (!node.flag("mark")) {
    const Expr place = positions(b, width, axis, axis + 1);
    return {both[0].with_spans(select(place < count, both[0].spans, extra(0)))};
  }
  Shape marks(axis + 1, 0);
  marks[axis] = min(width, 1);
  const Value marked = b.pad(both[0].spans, marks, marks, as_scalar(b, extra(1)));
  const Expr place = positions(b, marked.dim(axis), axis, axis + 1);
  const Expr filler = select(equal(place, count + 1), extra(2), extra(0));
  return {both[0].with_spans(select(place <= count, marked, filler))};
}

}  // namespace

Operators string_operators() {
  return {
      {"RegexFullMatch", 20, regex_full_match},
      {"StringConcat", 20, string_concat},
      {"StringNormalizer", 10, string_normalizer},
      {"StringSplit", 20, string_split},
  };
}

Operators microsoft_string_operators() { return {{"Tokenizer", 1, tokenizer}}; }

}  // namespace kiln::onnx
