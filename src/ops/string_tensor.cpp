#include "ops/string_tensor.h"

#include <algorithm>

#include "base/error.h"

namespace kiln {
namespace {

constexpr int kLengthShift = 32;

int64_t make_span(int64_t offset, int64_t length) { return length << kLengthShift | offset; }

Tensor resized(const Tensor& bytes, int64_t used, int64_t size) {
  Tensor copy(DType::U8, {size});
  std::copy_n(bytes.data(), used, copy.mutable_data());
  return copy;
}

}  // namespace

StringReader::StringReader(const Tensor& spans, const Tensor& pool)
    : spans_(spans.data<int64_t>(), spans.count()), pool_(pool.data<char>(), pool.count()) {}

std::string_view StringReader::operator[](int64_t index) const {
  const auto span = static_cast<uint64_t>(spans_[index]);
  const uint64_t offset = span & UINT32_MAX;
  const uint64_t length = span >> kLengthShift;
  if (offset + length > pool_.size()) fail("internal error: a string lies outside its pool");
  return pool_.substr(offset, length);
}

std::vector<std::string_view> StringReader::all() const {
  std::vector<std::string_view> strings(size());
  for (int64_t i = 0; i < size(); ++i) strings[i] = (*this)[i];
  return strings;
}

int64_t StringReader::span_of(std::string_view part) const {
  return part.empty() ? 0 : make_span(part.data() - pool_.data(), std::ssize(part));
}

void StringWriter::append(std::string_view part) {
  const int64_t needed = end_ + std::ssize(part);
  if (needed > kMaxPoolBytes) fail("a tensor's strings may have at most {} bytes", kMaxPoolBytes);
  if (needed > buffer_.sizes()[0])
    buffer_ = resized(buffer_, end_, std::min(needed + needed / 2, kMaxPoolBytes));
  std::ranges::copy(part, buffer_.mutable_data<char>() + end_);
  end_ = needed;
}

void StringWriter::end_string() {
  spans_.mutable_data<int64_t>()[count_++] = make_span(start_, end_ - start_);
  start_ = end_;
}

StringTensor StringWriter::finish() const { return {spans_, resized(buffer_, end_, end_)}; }

StringTensor pack_strings(Sizes sizes, std::span<const std::string_view> strings) {
  if (const int64_t count = element_count(sizes); count != std::ssize(strings)) {
    fail("shape {} has {} elements, but there are {} strings", to_string(sizes), count,
         strings.size());
  }
  StringWriter writer(std::move(sizes));
  for (const std::string_view string : strings) {
    writer.append(string);
    writer.end_string();
  }
  return writer.finish();
}

}  // namespace kiln
