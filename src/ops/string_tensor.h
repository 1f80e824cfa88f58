#pragma once

#include <span>
#include <string_view>

#include "ir/tensor.h"

// No element type is a string. A tensor of strings is two ordinary tensors: a u8 vector, the pool,
// and i64 spans of the tensor's shape, each with an offset in the pool in its low half and a length
// in its high half. So strings move as their spans do, a substring needs no copy, and 0 is "".
namespace kiln {

inline constexpr int64_t kMaxPoolBytes = INT32_MAX;

struct StringTensor {
  Tensor spans;
  Tensor pool;
};

// Borrows both tensors.
class StringReader {
 public:
  StringReader(const Tensor& spans, const Tensor& pool);
  explicit StringReader(const StringTensor& strings) : StringReader(strings.spans, strings.pool) {}

  int64_t size() const { return std::ssize(spans_); }
  std::string_view operator[](int64_t index) const;  // throws for a span that leaves the pool
  std::vector<std::string_view> all() const;

  int64_t span_of(std::string_view part) const;  // of one of the strings

 private:
  std::span<const int64_t> spans_;
  std::string_view pool_;
};

// Fills a tensor in row-major order, within the memory limit.
class StringWriter {
 public:
  explicit StringWriter(Sizes sizes) : spans_(DType::I64, std::move(sizes)) {}

  void append(std::string_view part);  // to the current string
  void end_string();
  StringTensor finish() const;

 private:
  Tensor spans_;
  Tensor buffer_{DType::U8, {256}};
  int64_t count_ = 0;
  int64_t start_ = 0;  // of the current string
  int64_t end_ = 0;
};

// Throws unless there are as many strings as `sizes` has elements.
StringTensor pack_strings(Sizes sizes, std::span<const std::string_view> strings);

}  // namespace kiln
