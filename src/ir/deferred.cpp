#include "ir/deferred.h"

#include <cstring>
#include <mutex>
#include <optional>
#include <unordered_map>
#include <utility>

#include "base/digest.h"
#include "base/error.h"
#include "base/format.h"
#include "ir/weight.h"

namespace kiln {
namespace {

constexpr int64_t kMaxRecipes = 64;  // that computing one tensor may run
constexpr int64_t kMaxScannedBytes = 512
                                     << 10;  // which stay in cache, and leave a memory limit room

// The answers to questions about one weight, and about what is made from it.
class Notes {
 public:
  std::optional<Tensor> find(const std::string& question) {
    const std::scoped_lock lock(mutex_);
    const auto found = answers_.find(question);
    return found != answers_.end() ? std::optional(found->second) : std::nullopt;
  }

  void keep(const std::string& question, const Tensor& answer) {
    constexpr int64_t kMaxBytes = 256 << 10;
    const int64_t bytes = answer.byte_count() + 256;
    const std::scoped_lock lock(mutex_);
    if (bytes_ + bytes <= kMaxBytes && answers_.emplace(question, answer).second) bytes_ += bytes;
  }

 private:
  std::mutex mutex_;
  std::unordered_map<std::string, Tensor> answers_;
  int64_t bytes_ = 0;
};

// A deferred tensor in the shape that its recipe makes, whatever shapes it has been given since.
struct Definition {
  DType dtype;
  Sizes sizes;
  Recipe recipe;
  std::string identity;
  int64_t recipe_count = 1;
  std::shared_ptr<Notes> notes;

  Part whole() const { return {0, 0, sizes[0]}; }
  int64_t row_elements() const { return element_count(sizes) / sizes[0]; }

  void write(const Part& part, std::byte* out) const {
    Sizes part_sizes = sizes;
    part_sizes[part.axis] = part.count;
    Tensor destination(dtype, std::move(part_sizes), out, nullptr);
    recipe.write(part, destination);
  }
};

}  // namespace

class Deferred {
 public:
  Deferred(std::shared_ptr<const Definition> definition, std::optional<Tensor> kept)
      : definition_(std::move(definition)), kept_(std::move(kept)) {}

  static const Deferred* of(const Tensor& tensor) {
    return tensor.is_deferred() ? static_cast<const Deferred*>(tensor.owner_.get()) : nullptr;
  }

  static Tensor tensor(DType dtype, Sizes sizes, std::shared_ptr<const Definition> definition,
                       std::optional<Tensor> kept = std::nullopt) {
    Tensor result(dtype, std::move(sizes), nullptr,
                  std::make_shared<const Deferred>(std::move(definition), std::move(kept)));
    result.place_ = Tensor::Place::Deferred;
    return result;
  }

  const std::shared_ptr<const Definition>& definition() const { return definition_; }

  Tensor compute() const {
    Tensor all = allocate_weight(definition_->dtype, definition_->sizes);
    definition_->write(definition_->whole(), all.mutable_data());
    return all;
  }

  std::optional<Tensor> kept() const {
    const std::scoped_lock lock(mutex_);
    return kept_;
  }

  const void* keep() const {
    const std::scoped_lock lock(mutex_);
    if (!kept_) kept_ = compute();
    return kept_->data();
  }

 private:
  std::shared_ptr<const Definition> definition_;
  mutable std::mutex mutex_;
  mutable std::optional<Tensor> kept_;
};

namespace {

const Definition* definition_of(const Tensor& tensor) {
  const Deferred* lazy = Deferred::of(tensor);
  return lazy != nullptr ? lazy->definition().get() : nullptr;
}

std::string identity_of(std::string_view how, const Tensors& operands) {
  Digest digest;
  for (const Tensor& operand : operands) {
    digest.add(identity(operand)).add(to_string(operand.type()));
  }
  return digest.add("; ").add(how).bytes();
}

std::shared_ptr<Notes> notes_of(const Tensors& operands) {
  for (const Tensor& operand : operands) {
    if (const Definition* definition = definition_of(operand)) return definition->notes;
  }
  return nullptr;
}

int64_t recipes_in(const Tensors& operands) {
  int64_t count = 0;
  for (const Tensor& operand : operands) {
    if (const Definition* definition = definition_of(operand)) count += definition->recipe_count;
  }
  return count;
}

// The part of a definition that holds the same elements as `part` of a tensor of these `sizes`.
std::optional<Part> own_part(const Definition& definition, const Sizes& sizes, const Part& part) {
  if (definition.recipe.parts != Recipe::Parts::Any) return std::nullopt;
  const int64_t stride = row_major_strides(sizes)[part.axis];
  const Sizes own_strides = row_major_strides(definition.sizes);
  for (int axis = 0; axis < std::ssize(own_strides); ++axis) {
    const int64_t own = own_strides[axis];
    if (own * definition.sizes[axis] == stride * sizes[part.axis] &&
        part.start * stride % own == 0 && part.count * stride % own == 0) {
      return Part{axis, part.start * stride / own, part.count * stride / own};
    }
  }
  return std::nullopt;
}

void copy_part(const Tensor& from, const Part& part, Tensor& to) {
  const int64_t stride = row_major_strides(from.sizes())[part.axis] * size_of(from.dtype());
  const int64_t run = part.count * stride;
  const std::byte* source = from.data() + part.start * stride;
  for (int64_t i = 0; i * run < to.byte_count(); ++i) {
    std::memcpy(to.mutable_data() + i * run, source + i * from.sizes()[part.axis] * stride, run);
  }
}

// How many rows of the leading axis to take for about `bytes`.
int64_t rows_for(const Definition& definition, int64_t bytes) {
  if (definition.recipe.parts == Recipe::Parts::None) return definition.sizes[0];
  const int64_t step = definition.recipe.min_rows;
  return std::max<int64_t>(bytes / size_of(definition.dtype) / definition.row_elements() / step,
                           1) *
         step;
}

}  // namespace

const void* Tensor::load() const {
  if (is_on_device()) fail("internal error: the host reads a tensor that lies on a device");
  return Deferred::of(*this)->keep();
}

Tensor deferred(DType dtype, Sizes sizes, Recipe recipe) {
  if (element_count(sizes) == 0) return {dtype, std::move(sizes)};
  // Each part would compute the whole of such an operand again.
  for (const Tensor& operand : recipe.operands) {
    const Definition* definition = definition_of(operand);
    if (definition != nullptr && definition->recipe.parts != Recipe::Parts::Any) {
      recipe.parts = Recipe::Parts::None;
    }
  }
  Definition definition{dtype, sizes};
  definition.identity = identity_of(
      format("{} as {}", recipe.how, to_string(Type{dtype, to_shape(sizes)})), recipe.operands);
  definition.recipe_count += recipes_in(recipe.operands);
  definition.notes = notes_of(recipe.operands);
  if (!definition.notes) definition.notes = std::make_shared<Notes>();
  definition.recipe = std::move(recipe);
  return Deferred::tensor(dtype, std::move(sizes),
                          std::make_shared<const Definition>(std::move(definition)));
}

Tensor deferred(DType dtype, Sizes sizes, std::string how, Tensors operands,
                std::function<Tensor()> compute) {
  auto write = [compute = std::move(compute)](const Part& /*all*/, Tensor& out) {
    std::memcpy(out.mutable_data(), compute().data(), out.byte_count());
  };
  return deferred(dtype, std::move(sizes), {std::move(how), std::move(operands), std::move(write)});
}

bool can_defer(const Tensors& operands) { return recipes_in(operands) < kMaxRecipes; }

std::string identity(const Tensor& tensor) {
  if (const Definition* definition = definition_of(tensor)) return definition->identity;
  return Digest().add({tensor.data<char>(), static_cast<size_t>(tensor.byte_count())}).bytes();
}

bool is_in_memory(const Tensor& tensor) {
  const Deferred* lazy = Deferred::of(tensor);
  return lazy == nullptr || lazy->kept();
}

Tensor identified(const Tensor& tensor) {
  if (tensor.is_deferred() || tensor.byte_count() < kMinDeferredBytes) return tensor;
  const auto write = [tensor](const Part& part, Tensor& out) { copy_part(tensor, part, out); };
  const Tensor same =
      deferred(tensor.dtype(), tensor.sizes(), {"", {tensor}, write, Recipe::Parts::Any});
  return Deferred::tensor(tensor.dtype(), tensor.sizes(), Deferred::of(same)->definition(), tensor);
}

Tensor unloaded(const Tensor& tensor) {
  const Deferred* lazy = Deferred::of(tensor);
  return lazy != nullptr ? Deferred::tensor(tensor.dtype(), tensor.sizes(), lazy->definition())
                         : tensor;
}

Tensor read_all(const Tensor& tensor) {
  const Deferred* lazy = Deferred::of(tensor);
  if (lazy == nullptr) return tensor;
  const std::optional<Tensor> kept = lazy->kept();
  return (kept ? *kept : lazy->compute()).reshaped(tensor.sizes());
}

Tensor read_part(const Tensor& tensor, const Part& part) {
  Sizes sizes = tensor.sizes();
  const bool is_all = std::exchange(sizes[part.axis], part.count) == part.count;
  const Deferred* lazy = Deferred::of(tensor);
  const bool is_loaded = is_in_memory(tensor);
  constexpr int64_t kFromHeap = 4 << 20;  // whose pages are used again, and so need no clearing
  if (is_all && (is_loaded || tensor.byte_count() > kFromHeap)) return read_all(tensor);

  Tensor result(tensor.dtype(), std::move(sizes));
  std::optional<Part> own;
  if (!is_loaded) {
    const Definition& definition = *lazy->definition();
    own = is_all ? definition.whole() : own_part(definition, tensor.sizes(), part);
  }
  own ? lazy->definition()->write(*own, result.mutable_data()) : copy_part(tensor, part, result);
  return result;
}

std::vector<Piece> pieces_of(const Tensor& tensor, int64_t bytes) {
  const Definition& definition = *definition_of(tensor);
  const int64_t step = rows_for(definition, bytes) * definition.row_elements();
  std::vector<Piece> pieces;
  for (int64_t begin = 0; begin < tensor.count(); begin += step) {
    pieces.push_back({begin, std::min(begin + step, tensor.count())});
  }
  return pieces;
}

void write_piece(const Tensor& tensor, const Piece& piece, std::byte* out) {
  const Definition& definition = *definition_of(tensor);
  const int64_t row = definition.row_elements();
  definition.write({0, piece.begin / row, (piece.end - piece.begin) / row}, out);
}

bool all_pieces(const Tensor& tensor, const std::function<bool(const Tensor&)>& test) {
  const Definition* definition = definition_of(tensor);
  if (definition == nullptr) return test(tensor);
  if (definition->recipe.only_reorders) return all_pieces(definition->recipe.operands[0], test);
  int64_t bytes = kMinDeferredBytes;
  for (int64_t begin = 0; begin < tensor.count(); bytes = std::min(4 * bytes, kMaxScannedBytes)) {
    const int64_t count = rows_for(*definition, bytes) * definition->row_elements();
    Tensor piece(tensor.dtype(), {std::min(count, tensor.count() - begin)});
    write_piece(tensor, {begin, begin + piece.count()}, piece.mutable_data());
    if (!test(piece)) return false;
    begin += piece.count();
  }
  return true;
}

Tensor remembered(std::string_view question, const Tensors& operands,
                  const std::function<Tensor()>& compute) {
  const std::shared_ptr<Notes> notes = notes_of(operands);
  if (!notes) return compute();
  const std::string key = identity_of(question, operands);
  if (std::optional<Tensor> answer = notes->find(key)) return std::move(*answer);
  Tensor answer = compute();
  if (!answer.is_deferred()) notes->keep(key, answer);  // which would then hold its own notes
  return answer;
}

bool is_remembered_true(std::string_view question, const Tensor& tensor,
                        const std::function<bool()>& compute) {
  if (!tensor.is_deferred()) return compute();
  const auto as_tensor = [&] {
    return Tensor::from_integers(DType::Bool, {}, {compute() ? 1 : 0});
  };
  return *remembered(question, {tensor}, as_tensor).data<uint8_t>() != 0;
}

bool holds_throughout(std::string_view question, const Tensor& tensor,
                      const std::function<bool(const Tensor&)>& test) {
  return is_remembered_true(question, tensor, [&] { return all_pieces(tensor, test); });
}

}  // namespace kiln
