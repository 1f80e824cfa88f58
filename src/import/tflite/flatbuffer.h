#pragma once

#include <flatbuffers/flatbuffers.h>

#include <cstring>
#include <string>
#include <string_view>
#include <vector>

namespace kiln::tflite {

class Table;

// A FlatBuffer that is verified piece by piece as it is read, and so needs no generated code.
// Whatever fails the verifier throws an Error.
class FlatBuffer {
 public:
  explicit FlatBuffer(std::string_view file);

  Table root();

 private:
  friend class Table;

  static void expect(bool is_sound);
  const uint8_t* follow(const uint8_t* offset) const;
  // Offsets may share a target, so a small file could stand for any amount of data.
  void charge(size_t bytes);

  const uint8_t* start_;
  flatbuffers::Verifier verifier_;
  size_t allowance_;
};

// Fields go by their numbers in the schema. An absent table has no fields.
class Table {
 public:
  Table(FlatBuffer& buffer, const uint8_t* start);

  explicit operator bool() const { return table_ != nullptr; }

  template <class T>
  T scalar(int field, T otherwise = {}) const {
    const uint8_t* place = address(field, sizeof(T));
    if (place != nullptr) std::memcpy(&otherwise, place, sizeof(T));
    return otherwise;
  }

  // A vector of `Stored`, each widened to `T`.
  template <class T, class Stored = T>
  std::vector<T> list(int field) const {
    const std::string_view bytes = vector(field, sizeof(Stored));
    charge(bytes.size());
    std::vector<Stored> stored(bytes.size() / sizeof(Stored));
    bytes.copy(reinterpret_cast<char*>(stored.data()), bytes.size());
    return {stored.begin(), stored.end()};
  }

  std::string_view bytes(int field) const { return vector(field, 1); }  // where they lie
  void charge(size_t bytes) const { buffer_->charge(bytes); }  // for a copy that the caller makes
  std::string text(int field) const;
  Table table(int field) const;
  std::vector<Table> tables(int field) const;

 private:
  const uint8_t* address(int field, size_t size) const;  // or null
  const uint8_t* target(int field) const;                // or null
  std::string_view vector(int field, size_t element_size) const;

  FlatBuffer* buffer_;
  const flatbuffers::Table* table_;
};

}  // namespace kiln::tflite
