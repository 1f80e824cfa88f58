#include "import/tf/checkpoint.h"

#include <isa-l/crc.h>
#include <snappy-c.h>

#include <bit>
#include <protozero/varint.hpp>

#include "base/error.h"
#include "import/common/message.h"
#include "import/tf/decode.h"

namespace kiln::tf {
namespace {

using proto::field_of;
using proto::integer_field_of;
using Table = std::map<std::string, std::string>;

constexpr std::string_view kIndex = "variables/variables.index";

[[noreturn]] void fail_as_damaged() { fail("the file is damaged or cut short"); }

std::string_view take(std::string_view& bytes, uint64_t count) {
  if (count > bytes.size()) fail_as_damaged();
  const std::string_view taken = bytes.substr(0, count);
  bytes.remove_prefix(count);
  return taken;
}

uint64_t take_varint(std::string_view& bytes) {
  const char* next = bytes.data();
  const uint64_t value = protozero::decode_varint(&next, next + bytes.size());
  bytes.remove_prefix(next - bytes.data());
  return value;
}

uint32_t take_fixed32(std::string_view& bytes) {
  uint32_t value = 0;
  take(bytes, sizeof value).copy(reinterpret_cast<char*>(&value), sizeof value);
  return value;
}

// A CRC32C, masked as in LevelDB.
class Checksum {
 public:
  void add(std::string_view bytes) {
    auto* first = reinterpret_cast<unsigned char*>(const_cast<char*>(bytes.data()));  // only read
    crc_ = crc32_iscsi(first, static_cast<int>(bytes.size()), crc_);
  }

  void verify(uint32_t expected, Checksums checksums) const {
    if (checksums == Checksums::Ignore || std::rotr(~crc_, 15) + 0xa282ead8 == expected) return;
    fail("a checksum does not match, so the file is damaged; copy or export the model again");
  }

 private:
  uint32_t crc_ = UINT32_MAX;
};

uint32_t checksum_in(std::string_view entry) {
  for (Message fields(entry); fields.next(); fields.skip()) {
    if (fields.field() == 6) return fields.number<uint32_t>();
  }
  return 0;
}

// Validating comes first, so that only a size that the data can fill is allocated.
std::string uncompressed(std::string_view block) {
  size_t size = 0;
  if (snappy_validate_compressed_buffer(block.data(), block.size()) != SNAPPY_OK ||
      snappy_uncompressed_length(block.data(), block.size(), &size) != SNAPPY_OK) {
    fail_as_damaged();
  }
  std::string bytes(size, '\0');
  if (snappy_uncompress(block.data(), block.size(), bytes.data(), &size) != SNAPPY_OK)
    fail_as_damaged();
  return bytes;
}

// The index is a LevelDB table. A handle is the offset and size of a block, after which come a byte
// that tells its compression, and the checksum of both.
std::string take_block(std::string_view& handle, std::string_view file, Checksums checksums) {
  take(file, take_varint(handle));
  const std::string_view block = take(file, take_varint(handle));
  const char compression = take(file, 1)[0];
  Checksum checksum;
  checksum.add({block.data(), block.size() + 1});
  checksum.verify(take_fixed32(file), checksums);
  constexpr char kPlain = 0, kSnappy = 1;
  if (compression != kPlain && compression != kSnappy)
    fail("it is compressed, but not with Snappy, which is not supported");
  return compression == kSnappy ? uncompressed(block) : std::string(block);
}

// Each key shares its start with the one before. A block ends with a list of 32-bit offsets, which
// only a search needs, and their number.
void read_block(std::string_view block, Table& table) {
  std::string_view last = block.substr(block.size() - std::min(block.size(), sizeof(uint32_t)));
  const uint32_t offsets = take_fixed32(last);
  std::string_view entries = take(block, block.size() - (uint64_t{offsets} + 1) * sizeof offsets);
  std::string key;
  while (!entries.empty()) {
    const uint64_t shared = take_varint(entries);
    const uint64_t own = take_varint(entries);
    const uint64_t value_size = take_varint(entries);
    if (shared > key.size()) fail_as_damaged();
    key.resize(shared);
    key += take(entries, own);
    table[key] = take(entries, value_size);
  }
}

Table read_table(std::string_view file, Checksums checksums) {
  constexpr size_t kFooterSize = 48;
  if (file.size() < kFooterSize || !file.ends_with("\x57\xfb\x80\x8b\x24\x75\x47\xdb")) {
    fail_as_damaged();
  }
  std::string_view footer = file.substr(file.size() - kFooterSize);
  take_block(footer, file, checksums);  // of metadata
  Table handles;
  read_block(take_block(footer, file, checksums), handles);
  Table table;
  for (const auto& entry : handles) {
    std::string_view handle = entry.second;
    read_block(take_block(handle, file, checksums), table);
  }
  return table;
}

}  // namespace

Checkpoint::Checkpoint(Storage& storage, Checksums checksums)
    : storage_(storage), checksums_(checksums) {
  const std::string index(kIndex);
  if (!storage.files().has_data(index)) {
    fail("the model's variables are in {}, which is missing; compile the whole SavedModel folder",
         kIndex);
  }
  entries_ =
      with_context([] { return kIndex; },
                   [&] { return read_table(storage.files().data(index).view(), checksums); });
  const std::string& header = entries_[""];
  if (integer_field_of(header, 2) != 0) fail("big-endian variables are not supported");
  shard_count_ = integer_field_of(header, 1);
}

StoredTensor Checkpoint::tensor(const std::string& key) const {
  const auto found = entries_.find(key);
  if (found == entries_.end()) {
    return {.name = key, .refusal = format("{} lacks it, and may belong to another model", kIndex)};
  }
  const std::string& entry = found->second;
  if (!field_of(entry, 7).empty()) {
    return {.name = key, .refusal = "a variable that is saved in slices is not supported"};
  }
  std::string shard =
      format("variables/variables.data-{:05}-of-{:05}", integer_field_of(entry, 3), shard_count_);
  const int64_t offset = integer_field_of(entry, 4);
  const int64_t size = integer_field_of(entry, 5);
  if (offset < 0 || size < 0) fail("{} is damaged", kIndex);
  const Bytes bytes = storage_.external(shard, offset, size);
  StoredTensor tensor = proto::raw_tensor({integer_field_of(entry, 1)},
                                          proto::decode_shape(field_of(entry, 2)), bytes);
  // Strings, which are refused, have another kind of checksum.
  if (tensor.refusal.empty()) {
    Checksum checksum;
    bytes.for_each_piece([&](std::string_view piece) { checksum.add(piece); });
    with_context([&] { return shard; }, [&] { checksum.verify(checksum_in(entry), checksums_); });
  }
  tensor.name = key;
  return tensor;
}

}  // namespace kiln::tf
