#pragma once

#include <optional>

#include "compose/control.h"

namespace kiln::onnx {

// The type of the elements of a sequence, with kVaries for a size in which they may differ.
using ElementType = Type;
inline constexpr int64_t kVaries = -1;

bool is_ragged(const ElementType& element);  // whether a size varies

// Consecutive elements of a sequence, in at most two tensors.
struct Chunk {
  enum class Layout : uint8_t {
    Single,   // `data` is the one element
    Stacked,  // the elements along a new first axis
    Split,    // joined along the one axis that varies; `table` has each one's start and size there
    Ragged,   // flattened and joined; `table` has each one's start, and then its shape
  };

  Layout layout;
  ElementType element;
  Value data;
  Value table;  // i64, with a row for each element

  static Chunk single(Value x) { return {Layout::Single, x.type(), x}; }
  // Stacked if no size varies, and otherwise ragged.
  static Chunk packed(const ElementType& element, const Values& tensors);

  Dim length() const;
  Values tensors() const { return table ? Values{data, table} : Values{data}; }

  friend bool operator==(const Chunk&, const Chunk&) = default;
};

// A sequence, whose length may be any size. Inserting and erasing copy no element where they fall
// between chunks, so that a loop can tell what an iteration appends.
class Sequence {
 public:
  Sequence() = default;
  explicit Sequence(std::vector<Chunk> chunks) : chunks_(std::move(chunks)) {}
  static Sequence of(const Values& elements);
  // The parts of `x` along `axis`, whose sizes are the elements of an integer vector.
  static Sequence split(Builder& b, Value x, int axis, Value sizes);

  const std::vector<Chunk>& chunks() const { return chunks_; }
  Dim length() const;
  // Whether each element is a value of its own. They may then differ in rank.
  bool is_listed() const;
  // The tensors of the chunks, and a sequence like this one that holds others.
  Values tensors() const;
  Sequence holding(const Values& tensors) const;

  // Throws if the ranks differ. There is none if there are no chunks, nor any `other` elements.
  std::optional<ElementType> element_type(std::optional<ElementType> other = {}) const;

  size_t shared_chunks(const Sequence& other) const;  // at the front
  Sequence chunks_between(size_t begin, size_t end) const;
  Sequence chunks_from(size_t begin) const { return chunks_between(begin, chunks_.size()); }
  friend Sequence operator+(Sequence front, const Sequence& back);
  friend bool operator==(const Sequence&, const Sequence&) = default;

  // `position` is an integer scalar, which may count from the end.
  Value at(Builder& b, Value position) const;
  // The elements in front of `begin`, and those from `end` on.
  std::pair<Sequence, Sequence> around(Builder& b, const Dim& begin, const Dim& end) const;
  Value concat(Builder& b, int64_t axis, bool is_new_axis) const;

  // All elements in one chunk, for a type that covers theirs. A ragged one counts its starts from
  // `first_start`, so that it can be appended to another.
  Chunk pack(Builder& b, const ElementType& element, const Dim& first_start = 0) const;
  Chunk pack(Builder& b) const;

 private:
  std::vector<Chunk> chunks_;
};

Axes first_axis_to(int64_t axis, int rank);  // a permutation

// `element` as it is seen from where the sizes that are `inner` have no meaning.
ElementType seen_outside(ElementType element, const SizeFilter& inner);

// Counts `position` from the front, and checks that it is at most `last`.
Dim resolve_position(Builder& b, const Dim& position, const Dim& length, const Dim& last);

}  // namespace kiln::onnx
