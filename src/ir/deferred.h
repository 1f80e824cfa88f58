#pragma once

#include <functional>
#include <string>
#include <string_view>

#include "ir/tensor.h"

// A deferred tensor is a value that has not been computed: a weight in a file, what was folded into
// it, and a layout. A compilation passes these around for nothing, knows by their identities which
// it has met before, and computes the others once, in parts that fit a cache.
//
// Tensor::data() computes all of one, and keeps that for as long as a copy of the tensor lives. So
// any code can take one, but code that every weight passes through should use the functions here.
namespace kiln {

// Smaller tensors cost less to compute than to keep track of.
inline constexpr int64_t kMinDeferredBytes = 16 << 10;

// The elements from `start` to `start + count` along one axis.
struct Part {
  int axis;
  int64_t start;
  int64_t count;
};

struct Recipe {
  enum class Parts : uint8_t { None, Leading, Any };  // which it can write without the rest

  std::string how;  // all that decides the elements, apart from the operands and the type
  Tensors operands;
  std::function<void(const Part&, Tensor& out)> write;  // any thread may call it
  Parts parts = Parts::None;
  int64_t min_rows = 1;        // a part of the leading axis is best a multiple of this
  bool only_reorders = false;  // its one operand
};

Tensor deferred(DType dtype, Sizes sizes, Recipe recipe);  // of rank 1 or more
// One that `compute` makes in one piece.
Tensor deferred(DType dtype, Sizes sizes, std::string how, Tensors operands,
                std::function<Tensor()> compute);

// Whether a recipe may build on these. An operand is computed again for each use, so a long chain
// could take exponential time.
bool can_defer(const Tensors& operands);

// Tensors with one identity have the same bytes. That of a tensor in memory is a hash of them.
std::string identity(const Tensor& tensor);

bool is_in_memory(const Tensor& tensor);  // so that data() computes nothing
// The same value, whose identity is quick to get.
Tensor identified(const Tensor& tensor);
Tensor unloaded(const Tensor& tensor);  // the same value, without what data() has kept of it

// These take any tensor, give one in memory, and keep nothing.
Tensor read_all(const Tensor& tensor);
Tensor read_part(const Tensor& tensor, const Part& part);

// A range of a tensor's elements, in row-major order.
struct Piece {
  int64_t begin;
  int64_t end;
};

// Pieces of about `bytes` that cover a deferred tensor, and that are quick to compute one by one.
std::vector<Piece> pieces_of(const Tensor& tensor, int64_t bytes);
void write_piece(const Tensor& tensor, const Piece& piece, std::byte* out);

// Whether `test` passes for each of some tensors in memory that together hold the elements, in any
// order. The first is small.
bool all_pieces(const Tensor& tensor, const std::function<bool(const Tensor&)>& test);

// The small result of `compute`. It is kept with the model's weights, so that the next compilation
// can ask the same `question` of them without reading them.
Tensor remembered(std::string_view question, const Tensors& operands,
                  const std::function<Tensor()>& compute);
bool is_remembered_true(std::string_view question, const Tensor& tensor,
                        const std::function<bool()>& compute);
bool holds_throughout(std::string_view question, const Tensor& tensor,
                      const std::function<bool(const Tensor&)>& test);  // all_pieces(), remembered

}  // namespace kiln
