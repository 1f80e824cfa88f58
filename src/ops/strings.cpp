#include "ops/strings.h"

#include <algorithm>
#include <charconv>
#include <cmath>

#include "base/error.h"
#include "ops/rules.h"
#include "ops/string_tensor.h"
#include "ops/wide.h"

namespace kiln {
namespace {

Types strings_type(const Shape& shape, const Dim& bytes) {
  return {{DType::I64, shape}, {DType::U8, {bytes}}};
}

Shape only_strings(std::string_view op, const Types& inputs) {
  expect_operands(op, inputs, 2);
  return strings_shape(op, inputs);
}

// Calls write(index, writer) for each string of the result, which has the first operand's shape.
template <class Write>
void write_strings(const Dim& bytes, Evaluation& e, Write write) {
  StringWriter writer(e.input(0).sizes());
  for (int64_t i = 0, count = e.input(0).count(); i < count; ++i) {
    write(i, writer);
    writer.end_string();
  }
  auto [spans, pool] = writer.finish();
  e.bind(bytes, pool.count());
  e.set_output(0, std::move(spans));
  e.set_output(1, std::move(pool));
}

std::string spelled(int64_t x) { return std::to_string(x); }
std::string spelled(uint64_t x) { return std::to_string(x); }
std::string spelled(double x) {
  if (std::isnan(x)) return "NaN";
  if (std::isinf(x)) return x > 0 ? "INF" : "-INF";
  return format("{:.8g}", x);
}

template <class T>
std::optional<T> parsed_exactly(std::string_view text) {
  T number{};
  const auto [end, error] = std::from_chars(text.begin(), text.end(), number);
  return error == std::errc() && end == text.end() ? std::optional(number) : std::nullopt;
}

// An integer may be written as a float, and then loses its fraction.
template <class T>
T parsed(std::string_view written) {
  std::string_view text = trimmed(written);
  if (text.starts_with('+') && !text.starts_with("+-")) text.remove_prefix(1);
  if (const std::optional<T> number = parsed_exactly<T>(text)) return *number;
  const double real = parsed_exactly<double>(text).value_or(NAN);
  if (real >= static_cast<double>(std::numeric_limits<T>::lowest()) &&
      real < static_cast<double>(std::numeric_limits<T>::max())) {
    return static_cast<T>(real);
  }
  fail("the string {} is no number, or is out of range", escaped(written.substr(0, 64)));
}

}  // namespace

Shape strings_shape(std::string_view op, const Types& inputs) {
  if (inputs.empty() || inputs.size() % 2 != 0) fail("{} takes pairs of spans and pools", op);
  for (size_t i = 0; i < inputs.size(); i += 2) {
    const Type& pool = inputs[i + 1];
    if (inputs[i].dtype != DType::I64 || pool.dtype != DType::U8 || pool.rank() != 1)
      fail("{} takes strings, but has {} and {}", op, to_string(inputs[i]), to_string(pool));
    expect_shape(op, inputs[i], inputs[0].shape);
  }
  return inputs[0].shape;
}

std::string escaped(std::string_view text) {
  const auto spell = [](char c) {
    const bool is_plain = c >= ' ' && c <= '~' && c != '"' && c != '\\';
    return is_plain ? std::string(1, c) : format("\\x{:02x}", static_cast<uint8_t>(c));
  };
  return format("\"{}\"", join(text, spell, ""));
}

void JoinStrings::fields(Fields& f) const { f.add("bytes", bytes); }

Types JoinStrings::infer(const Types& inputs) const {
  return strings_type(strings_shape(kName, inputs), bytes);
}

void JoinStrings::evaluate(Evaluation& e) const {
  infer(types_of(e.inputs()));
  std::vector<StringReader> parts;
  for (size_t i = 0; i < e.inputs().size(); i += 2) parts.emplace_back(e.input(i), e.input(i + 1));
  write_strings(bytes, e, [&](int64_t i, StringWriter& writer) {
    for (const StringReader& part : parts) writer.append(part[i]);
  });
}

void ChangeCase::fields(Fields& f) const {
  f.add("bytes", bytes);
  f.add("to_upper", int64_t{mapping.to_upper});
  f.add("ascii_only", int64_t{mapping.is_ascii_only});
}

Types ChangeCase::infer(const Types& inputs) const {
  return strings_type(only_strings(kName, inputs), bytes);
}

void ChangeCase::evaluate(Evaluation& e) const {
  const StringReader x(e.input(0), e.input(1));
  write_strings(bytes, e, [&](int64_t i, StringWriter& writer) {
    writer.append(change_case(x[i], mapping));
  });
}

void FormatNumbers::fields(Fields& f) const { f.add("bytes", bytes); }

Types FormatNumbers::infer(const Types& inputs) const {
  expect_operands(kName, inputs, 1);
  expect_arithmetic(kName, inputs[0]);
  return strings_type(inputs[0].shape, bytes);
}

void FormatNumbers::evaluate(Evaluation& e) const {
  with_wide_type(e.input(0).dtype(), [&]<class Wide>(Wide) {
    write_strings(bytes, e, [&](int64_t i, StringWriter& writer) {
      writer.append(spelled(element<Wide>(e.input(0), i)));
    });
  });
}

void ParseNumbers::fields(Fields& f) const { f.add("dtype", name(dtype)); }

Types ParseNumbers::infer(const Types& inputs) const {
  if (size_of(dtype) != 8) fail("{} cannot give {}", kName, name(dtype));
  return {{dtype, only_strings(kName, inputs)}};
}

void ParseNumbers::evaluate(Evaluation& e) const {
  const StringReader x(e.input(0), e.input(1));
  with_wide_type(dtype, [&]<class Wide>(Wide) {
    auto* numbers = checked_output(*this, e).template mutable_data<Wide>();
    for (int64_t i = 0; i < x.size(); ++i) numbers[i] = parsed<Wide>(x[i]);
  });
}

Types EqualStrings::infer(const Types& inputs) const {
  expect_operands(kName, inputs, 4);
  return {{DType::Bool, strings_shape(kName, inputs)}};
}

void EqualStrings::evaluate(Evaluation& e) const {
  auto* flags = checked_output(*this, e).mutable_data<bool>();
  const StringReader x(e.input(0), e.input(1));
  const StringReader y(e.input(2), e.input(3));
  for (int64_t i = 0; i < x.size(); ++i) flags[i] = x[i] == y[i];
}

void MatchStrings::fields(Fields& f) const { f.add("pattern", escaped(pattern.text())); }

Types MatchStrings::infer(const Types& inputs) const {
  return {{DType::Bool, only_strings(kName, inputs)}};
}

void MatchStrings::evaluate(Evaluation& e) const {
  auto* flags = checked_output(*this, e).mutable_data<bool>();
  const StringReader x(e.input(0), e.input(1));
  for (int64_t i = 0; i < x.size(); ++i) flags[i] = pattern.matches(x[i]);
}

Types RankStrings::infer(const Types& inputs) const {
  return {{DType::I64, only_strings(kName, inputs)}};
}

void RankStrings::evaluate(Evaluation& e) const {
  auto* ranks = checked_output(*this, e).mutable_data<int64_t>();
  const StringReader x(e.input(0), e.input(1));
  std::vector<std::string_view> distinct = x.all();
  std::ranges::sort(distinct);
  distinct.erase(std::unique(distinct.begin(), distinct.end()), distinct.end());
  for (int64_t i = 0; i < x.size(); ++i)
    ranks[i] = std::ranges::lower_bound(distinct, x[i]) - distinct.begin();
}

}  // namespace kiln
