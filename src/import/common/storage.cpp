#include "import/common/storage.h"

#include <algorithm>
#include <atomic>

#include "base/error.h"
#include "ir/deferred.h"

namespace kiln {
namespace {

bool is_large(DType dtype, const Sizes& sizes) {
  return element_count(sizes) * size_of(dtype) >= kMinDeferredBytes;
}

// The start of a recipe that no other tensor has.
std::string new_weight(const Bytes& bytes) {
  static std::atomic<int64_t> count = 0;
  bytes.file->release(bytes.offset, bytes.size);  // decoding brought in the pages at its ends
  return format("weight {}", ++count);
}

void read_dense(const Bytes& bytes, const Sizes& sizes, const Part& part, Tensor& out) {
  const int64_t stride = row_major_strides(sizes)[part.axis] * size_of(out.dtype());
  const int64_t run = part.count * stride;
  bytes.file->read(bytes.offset + part.start * stride, run, out.mutable_data(),
                   out.byte_count() / run, sizes[part.axis] * stride);
}

void normalise_bools(Tensor& tensor) {
  if (tensor.dtype() != DType::Bool) return;
  auto* const first = tensor.mutable_data<uint8_t>();
  std::transform(first, first + tensor.count(), first, [](uint8_t x) { return x != 0; });
}

}  // namespace

Tensor StoredTensor::get() const {
  if (!refusal.empty()) fail("tensor \"{}\": {}", name, refusal);
  return unloaded(value);  // so that what one compilation loads goes with it
}

Tensor stored_dense(DType dtype, Sizes sizes, const Bytes& bytes) {
  if (!is_large(dtype, sizes)) {
    Tensor tensor(dtype, std::move(sizes));
    bytes.file->read(bytes.offset, bytes.size, tensor.mutable_data());
    normalise_bools(tensor);
    return tensor;
  }
  const auto write = [bytes, sizes](const Part& part, Tensor& out) {
    read_dense(bytes, sizes, part, out);
    normalise_bools(out);
  };
  return deferred(dtype, std::move(sizes), {new_weight(bytes), {}, write, Recipe::Parts::Any});
}

Tensor stored_encoded(DType dtype, Sizes sizes, const Bytes& bytes,
                      std::function<Tensor(std::string_view)> decode) {
  auto read = [bytes, decode = std::move(decode)] {
    Tensor encoded(DType::U8, {static_cast<int64_t>(bytes.size)});
    bytes.file->read(bytes.offset, bytes.size, encoded.mutable_data());
    Tensor tensor = decode({encoded.data<char>(), bytes.size});
    normalise_bools(tensor);
    return tensor;
  };
  if (!is_large(dtype, sizes)) return read();
  return deferred(dtype, std::move(sizes), new_weight(bytes), {}, std::move(read));
}

Storage::~Storage() {
  for (const auto& [location, bytes] : files_->contents()) {
    bytes.file->release(bytes.offset, bytes.size);
  }
}

Bytes Storage::inside(std::string_view part) const {
  return files_->model().part(part.empty() ? 0 : part.data() - model_.data(), part.size());
}

Bytes Storage::external(const std::string& location, int64_t offset, int64_t length) {
  has_external_ = true;
  if (location.empty() || location.find('\0') != std::string::npos) {
    fail("its external data has no valid location");
  }
  const auto find = [&] {
    const Bytes& all = files_->data(location);
    const auto size = static_cast<int64_t>(all.size);
    if (offset > size || length > size - offset) {
      fail(
          "it needs {} bytes from offset {}, but the file has only {}; the file may be cut short, "
          "or belong to another model",
          length, offset, size);
    }
    return all.part(offset, length);
  };
  return with_context([&] { return format("external data \"{}\"", location); }, find);
}

}  // namespace kiln
