#include "import/common/storage.h"

#include "base/error.h"

namespace kiln {

Tensor StoredTensor::get() const {
  if (!refusal.empty()) fail("tensor \"{}\": {}", name, refusal);
  return elements ? elements->read() : value;
}

Tensor StoredElements::read() const {
  std::shared_ptr<const Tensor> tensor = last_.lock();
  if (!tensor) {
    last_ = tensor = std::make_shared<const Tensor>(unpack_(bytes_.view));
    bytes_.release();
  }
  return {tensor->dtype(), tensor->sizes(), tensor->data(), tensor};
}

Bytes Storage::external(const std::string& location, int64_t offset, int64_t length) {
  has_external_ = true;
  if (location.empty() || location.find('\0') != std::string::npos) {
    fail("its external data has no valid location");
  }
  const auto find = [&]() -> Bytes {
    const auto& [view, file] = files_->data(location);
    const int64_t size = std::ssize(view);
    if (offset > size || length > size - offset) {
      fail(
          "it needs {} bytes from offset {}, but the file has only {}; the file may be cut short, "
          "or belong to another model",
          length, offset, size);
    }
    return {view.substr(offset, length), file};
  };
  return with_context([&] { return format("external data \"{}\"", location); }, find);
}

std::shared_ptr<const StoredElements> Storage::defer(Bytes bytes, Unpack unpack) {
  bytes.release();  // reading the fields around them brought in some of their pages
  auto elements = std::make_shared<StoredElements>(std::move(bytes), std::move(unpack));
  deferred_.push_back(elements);
  return elements;
}

void Storage::detach() {
  for (const auto& deferred : deferred_) {
    const std::shared_ptr<StoredElements> elements = deferred.lock();
    if (!elements) continue;
    elements->own_bytes_ = elements->bytes_.view;
    elements->bytes_.release();
    elements->bytes_ = {elements->own_bytes_, nullptr};
  }
  *this = Storage(nullptr);
}

}  // namespace kiln
