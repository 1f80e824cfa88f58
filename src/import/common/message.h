#pragma once

#include <protozero/pbf_reader.hpp>
#include <string_view>
#include <type_traits>
#include <vector>

#include "base/error.h"

namespace kiln {

// The fields of one protobuf message, in order. protozero only asserts that a field has the wire
// type that it is read as; a file may say anything, so here that is an Error.
class Message {
 public:
  explicit Message(std::string_view bytes) : reader_(bytes.data(), bytes.size()) {}

  bool next() { return reader_.next(); }
  uint32_t field() const { return reader_.tag(); }
  void skip() { reader_.skip(); }

  std::string_view bytes() {
    expect(Wire::length_delimited);
    const protozero::data_view view = reader_.get_view();
    return {view.data(), view.size()};
  }

  // T is int64_t for every kind of varint, uint32_t for a fixed32, or else float or double.
  template <class T = int64_t>
  T number() {
    if constexpr (std::is_same_v<T, float>) {
      expect(Wire::fixed32);
      return reader_.get_float();
    } else if constexpr (std::is_same_v<T, double>) {
      expect(Wire::fixed64);
      return reader_.get_double();
    } else if constexpr (std::is_same_v<T, uint32_t>) {
      expect(Wire::fixed32);
      return reader_.get_fixed32();
    } else {
      expect(Wire::varint);
      return reader_.get_int64();
    }
  }

  // Reads a repeated field, which a writer may pack or not.
  template <class T>
  void append_to(std::vector<T>& numbers) {
    if (reader_.wire_type() != Wire::length_delimited) {
      numbers.push_back(number<T>());
      return;
    }
    for (const T item : packed<T>()) numbers.push_back(item);
  }

 private:
  using Wire = protozero::pbf_wire_type;

  void expect(Wire wire) const {
    if (reader_.wire_type() != wire) fail("field {} has the wrong wire type", field());
  }

  template <class T>
  auto packed() {
    if constexpr (std::is_same_v<T, float>) {
      return reader_.get_packed_float();
    } else if constexpr (std::is_same_v<T, double>) {
      return reader_.get_packed_double();
    } else {
      return reader_.get_packed_int64();
    }
  }

  protozero::pbf_reader reader_;
};

}  // namespace kiln
