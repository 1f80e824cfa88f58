// Changes one field of a protobuf message, at any depth, and corrects the lengths around it. Nearly
// all of libFuzzer's own mutations would break those, and end in the decoder. It knows no schema.

#include <algorithm>
#include <array>
#include <cstdint>
#include <limits>
#include <protozero/pbf_reader.hpp>
#include <protozero/varint.hpp>
#include <random>
#include <string>
#include <vector>

extern "C" size_t LLVMFuzzerMutate(uint8_t* data, size_t size, size_t max_size);

namespace {

using Wire = protozero::pbf_wire_type;

struct Field {
  uint32_t number;
  Wire wire;
  std::string payload;
};
using Fields = std::vector<Field>;

std::string varint(uint64_t value) {
  std::string bytes;
  protozero::write_varint(std::back_inserter(bytes), value);
  return bytes;
}

// Empty if the bytes are no message.
Fields parse(const std::string& bytes) try {
  Fields fields;
  for (protozero::pbf_reader reader(bytes); reader.next();) {
    Field& field = fields.emplace_back(Field{reader.tag(), reader.wire_type()});
    if (field.wire == Wire::length_delimited) {
      field.payload = reader.get_string();
    } else {
      const char* start = reader.data().data();
      reader.skip();
      field.payload.assign(start, reader.data().data());
    }
  }
  return fields;
} catch (const protozero::exception&) {
  return {};
}

std::string serialise(const Fields& fields) {
  std::string bytes;
  for (const auto& [number, wire, payload] : fields) {
    bytes += varint(uint64_t{number} << 3 | static_cast<uint64_t>(wire));
    if (wire == Wire::length_delimited) bytes += varint(payload.size());
    bytes += payload;
  }
  return bytes;
}

// About how many places in it hold numbers. A changed name seldom gets far, but a number does.
size_t numbers_in(const Field& field) {
  if (field.wire != Wire::length_delimited) return 1;
  if (std::ranges::all_of(field.payload, [](char c) { return c >= ' '; })) return 0;
  size_t count = 0;
  for (const Field& inner : parse(field.payload)) count += numbers_in(inner);
  return count > 0 || field.payload.size() > 64 ? count : 2;
}

class Mutator {
 public:
  explicit Mutator(unsigned seed) : random_(seed), keeps_structure_(below(3) > 0) {}

  size_t below(size_t count) { return random_() % count; }

  // `donor` is the message that has the same place in another input, or in this one.
  void mutate(std::string& bytes, const std::string& donor) {
    Fields fields = parse(bytes);
    if (fields.empty() || (!keeps_structure_ && below(32) == 0)) return mutate_bytes(bytes);
    const auto field = choose(fields);
    if (keeps_structure_) {
      mutate_payload(*field, {});
    } else {
      restructure(fields, field, parse(donor));
    }
    bytes = serialise(fields);
  }

 private:
  void restructure(Fields& fields, Fields::iterator field, const Fields& donated) {
    switch (below(24)) {
      case 0: fields.erase(field); break;
      case 1: fields.insert(field, Field(*field)); break;
      case 2: std::iter_swap(field, fields.begin() + below(fields.size())); break;
      case 3:
        if (!donated.empty()) fields.insert(field, donated[below(donated.size())]);
        break;
      case 4:
      case 5: field->payload = counterpart(*field, donated); break;
      default: mutate_payload(*field, counterpart(*field, donated));
    }
  }

  Fields::iterator choose(Fields& fields) {
    std::vector<double> weights;
    for (const Field& field : fields)
      weights.push_back((keeps_structure_ ? 0.01 : 1) + static_cast<double>(numbers_in(field)));
    return fields.begin() +
           std::discrete_distribution<int>(weights.begin(), weights.end())(random_);
  }

  std::string counterpart(const Field& field, Fields donated) {
    std::erase_if(donated, [&](const Field& other) {
      return other.number != field.number || other.wire != field.wire;
    });
    return donated.empty() ? field.payload : donated[below(donated.size())].payload;
  }

  void mutate_payload(Field& field, const std::string& donor) {
    const size_t size = field.payload.size();
    switch (field.wire) {
      case Wire::length_delimited: return mutate(field.payload, donor);
      case Wire::varint: field.payload = varint(integer()); return;
      default: mutate_bytes(field.payload); return field.payload.resize(size);
    }
  }

  int64_t integer() {
    if (below(2) == 0) return static_cast<int64_t>(below(below(2) == 0 ? 8 : 28)) - 3;
    constexpr std::array kBits = {8, 16, 24, 31, 32, 40, 62, 63, 63};
    const uint64_t edge = (uint64_t{1} << kBits[below(kBits.size())]) - below(2);
    return static_cast<int64_t>(below(3) == 0 ? -edge : edge);
  }

  // Such bytes are often a tensor's integers, or a packed list of them.
  void mutate_bytes(std::string& bytes) {
    const size_t width = below(2) == 0 ? 4 : 8;
    if (!bytes.empty() && bytes.size() % width == 0 && below(2) == 0) {
      const int64_t value = integer();
      bytes.replace(below(bytes.size() / width) * width, width,
                    reinterpret_cast<const char*>(&value), width);
      return;
    }
    const size_t size = bytes.size();
    if (size > 0 && below(3) == 0) {
      bytes.replace(below(size), 1, varint(integer()));
      return;
    }
    bytes.resize(size + 16);
    bytes.resize(LLVMFuzzerMutate(reinterpret_cast<uint8_t*>(bytes.data()), size, bytes.size()));
  }

  std::mt19937 random_;
  bool keeps_structure_;  // and changes only a number
};

// Gives the size of the result, or 0 if it does not fit.
size_t mutate_into(uint8_t* out, size_t max_size, std::string bytes, const std::string& donor,
                   unsigned seed) {
  Mutator(seed).mutate(bytes, donor);
  return bytes.size() > max_size ? 0 : std::ranges::copy(bytes, out).out - out;
}

}  // namespace

extern "C" [[gnu::visibility("default")]] size_t LLVMFuzzerCustomMutator(uint8_t* data, size_t size,
                                                                         size_t max_size,
                                                                         unsigned seed) {
  const std::string bytes(data, data + size);
  return mutate_into(data, max_size, bytes, bytes, seed);
}

extern "C" [[gnu::visibility("default")]] size_t LLVMFuzzerCustomCrossOver(
    const uint8_t* data, size_t size, const uint8_t* other, size_t other_size, uint8_t* out,
    size_t max_size, unsigned seed) {
  return mutate_into(out, max_size, {data, data + size}, {other, other + other_size}, seed);
}
