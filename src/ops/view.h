#pragma once

#include <memory>
#include <optional>

#include "ir/graph.h"

namespace kiln {

struct Buffer {
  enum class Kind : uint8_t {
    Constant,   // `contents`
    Temporary,  // lives in the arena
    Result,     // a tensor that each run allocates and hands out
    Given,      // an input, or a tensor that a step on the host returns
    Positions,  // no memory: the i64 element at offset k is k
  };

  Kind kind;
  Type type;  // that of a dense tensor which fills it
  Tensor contents;
};

// Where the elements of a value are. The offset and the strides count elements. An axis whose size
// is the constant 1 has stride 0, so a view can be indexed as if it had been broadcast.
struct View {
  std::shared_ptr<Buffer> buffer;
  Shape shape;
  Shape strides;
  Dim offset;

  DType dtype() const { return buffer->type.dtype; }
  int rank() const { return static_cast<int>(shape.size()); }
  bool is_constant() const;  // its elements, and where they are, are known now

  // Neighbours along `axis` are neighbours in memory.
  bool is_contiguous(int axis) const { return shape[axis] == 1 || strides[axis] == 1; }
  // It has no gaps, and its axes lie in memory in this order, outermost first.
  bool is_dense(const Axes& order) const;
  // The order in which its axes lie in memory. Axes of stride 0 keep their places.
  Axes order() const;
};

Axes channels_last(int rank);
// The last of `order` that is longer than 1, or -1.
int innermost(const Shape& shape, const Axes& order);

// A view of all of a new buffer, with its axes in the given order.
View new_view(Buffer::Kind kind, const Type& type, const Axes& order);
View constant_view(Tensor tensor);

View transposed(const View& view, const Axes& permutation);
View sliced(View view, int axis, const Dim& start, const Dim& size, int64_t step = 1);
View broadcast(View view, const Shape& shape);
std::optional<View> reshaped(const View& view, const Shape& shape);  // if it takes no copy

// The result of `node` in the memory of its operand `x`, if it only looks at that in another way.
std::optional<View> as_view(const Node& node, const View& x);

// Elements of a constant view, in memory. If the view covers its buffer, only they are read.
View read_slice(const View& view, int axis, int64_t start, int64_t count);
View read_all(View view);

// For the recipe of a tensor that is made from a constant view. Neither depends on axes of size 1,
// so specialisations of another rank share the result.
Tensor flat_contents(const View& view);
std::string spell_layout(const View& view, const Axes& axes);  // where the elements along them lie
std::string spell_layout(const View& view);

// A stretch of memory that one index can walk.
struct Run {
  Dim size;
  Dim stride;
};

// The given axes of `shape`, outermost first, merged as far as `strides` allow.
std::vector<Run> runs(const Shape& shape, const Shape& strides, const Axes& axes);

Dim round_up(const Dim& size, int64_t multiple);

// The size's value if it is constant, and otherwise a plausible one, for choices of speed alone.
int64_t typical(const Dim& size);

}  // namespace kiln
