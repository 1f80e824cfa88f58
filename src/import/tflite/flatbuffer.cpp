#include "import/tflite/flatbuffer.h"

#include <algorithm>

#include "base/error.h"

namespace kiln::tflite {
namespace {

using flatbuffers::uoffset_t;

// A larger file has the rest of its weights after the FlatBuffer.
constexpr size_t kMaxBytes = INT32_MAX - 1;
constexpr size_t kMaxDepth = 1;  // since each table is left before the next is entered
constexpr size_t kBytesPerTable = 16;

}  // namespace

FlatBuffer::FlatBuffer(std::string_view file)
    : start_(reinterpret_cast<const uint8_t*>(file.data())),
      verifier_(start_, std::min(file.size(), kMaxBytes), kMaxDepth, UINT32_MAX),
      allowance_(8 * file.size()) {}

Table FlatBuffer::root() { return {*this, follow(start_)}; }

void FlatBuffer::expect(bool is_sound) {
  if (!is_sound)
    fail("this is not a valid TensorFlow Lite model; the file may be damaged or cut short");
}

const uint8_t* FlatBuffer::follow(const uint8_t* offset) const {
  const uoffset_t distance = verifier_.VerifyOffset(offset, 0);
  expect(distance != 0);
  return offset + distance;
}

void FlatBuffer::charge(size_t bytes) {
  expect(bytes <= allowance_);
  allowance_ -= bytes;
}

Table::Table(FlatBuffer& buffer, const uint8_t* start)
    : buffer_(&buffer), table_(reinterpret_cast<const flatbuffers::Table*>(start)) {
  if (start == nullptr) return;
  buffer.charge(kBytesPerTable);
  FlatBuffer::expect(table_->VerifyTableStart(buffer.verifier_) && buffer.verifier_.EndTable());
}

const uint8_t* Table::address(int field, size_t size) const {
  if (table_ == nullptr) return nullptr;
  const flatbuffers::voffset_t offset =
      table_->GetOptionalFieldOffset(flatbuffers::FieldIndexToOffset(field));
  if (offset == 0) return nullptr;
  const auto* start = reinterpret_cast<const uint8_t*>(table_);
  FlatBuffer::expect(buffer_->verifier_.VerifyFieldStruct(start, offset, size, /*align=*/1));
  return start + offset;
}

const uint8_t* Table::target(int field) const {
  const uint8_t* offset = address(field, sizeof(uoffset_t));
  return offset != nullptr ? buffer_->follow(offset) : nullptr;
}

std::string_view Table::vector(int field, size_t element_size) const {
  const uint8_t* start = target(field);
  if (start == nullptr) return {};
  FlatBuffer::expect(buffer_->verifier_.VerifyVectorOrString(start, element_size));
  return {reinterpret_cast<const char*>(start) + sizeof(uoffset_t),
          flatbuffers::ReadScalar<uoffset_t>(start) * element_size};
}

std::string Table::text(int field) const {
  const std::string_view characters = bytes(field);
  charge(characters.size());
  return std::string(characters);
}

Table Table::table(int field) const { return {*buffer_, target(field)}; }

std::vector<Table> Table::tables(int field) const {
  const std::string_view offsets = vector(field, sizeof(uoffset_t));
  std::vector<Table> all;
  for (size_t at = 0; at < offsets.size(); at += sizeof(uoffset_t))
    all.emplace_back(*buffer_, buffer_->follow(reinterpret_cast<const uint8_t*>(&offsets[at])));
  return all;
}

}  // namespace kiln::tflite
