#include "import/common/storage.h"

#include <sys/mman.h>

#include <algorithm>
#include <filesystem>

#include "base/error.h"
#include "base/scratch_file.h"

namespace kiln {
namespace {

namespace fs = std::filesystem;

fs::path real_path(const fs::path& path) {
  std::error_code error;
  fs::path real = fs::canonical(path, error);
  if (error) {
    fail("cannot find {}: {}; keep the data file beside the model", path.string(), error.message());
  }
  return real;
}

bool lies_in(const fs::path& path, const fs::path& folder) {
  return std::mismatch(folder.begin(), folder.end(), path.begin(), path.end()).first ==
         folder.end();
}

// A model must not be able to read its user's other files.
fs::path find_data_file(const fs::path& model, const fs::path& location) {
  if (location.is_absolute() || std::ranges::count(location, "..") > 0) {
    fail("the location must be a relative path that stays in the model's folder");
  }
  const fs::path folder = real_path(fs::absolute(model).parent_path());
  fs::path file = real_path(folder / location);
  // In a cache such as Hugging Face's, the model and its data are links into one other folder.
  if (!lies_in(file, folder) && file.parent_path() != real_path(model).parent_path()) {
    fail("this is a link that leaves the model's folder; put the file itself there");
  }
  return file;
}

}  // namespace

void Bytes::release() const {
  if (file) file->release(view);
}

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
  if (location.empty() || location.find('\0') != std::string::npos) {
    fail("its external data has no valid location");
  }
  const auto find = [&]() -> Bytes {
    if (path_.empty()) fail("a model given as bytes has no folder; compile it from its path");
    std::shared_ptr<const MappedFile>& file = data_files_[location];
    if (!file) file = std::make_shared<const MappedFile>(find_data_file(path_, location).string());
    const int64_t size = std::ssize(file->bytes());
    if (offset > size || length > size - offset) {
      fail(
          "it needs {} bytes from offset {}, but the file has only {}; the file may be cut short, "
          "or belong to another model",
          length, offset, size);
    }
    return {file->bytes().substr(offset, length), file};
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
  Elements needed;
  for (const auto& deferred : deferred_) {
    if (auto elements = deferred.lock()) needed.push_back(std::move(elements));
  }
  try {
    if (!needed.empty()) move_to_disk(needed);
  } catch (const Error&) {
    // Containers often have no disk to write to, which must not keep a model from running.
    for (const auto& elements : needed) {
      elements->own_bytes_ = elements->bytes_.view;
      elements->bytes_.release();
      elements->bytes_ = {elements->own_bytes_, nullptr};
    }
  }
  *this = Storage("", nullptr);
}

void Storage::move_to_disk(const Elements& elements) {
  constexpr size_t kPiece = 8 << 20;
  ScratchFile scratch;
  for (const auto& each : elements) {
    const auto& [view, file] = each->bytes_;
    for (size_t start = 0; start < view.size(); start += kPiece) {
      const Bytes piece{view.substr(start, kPiece), file};
      scratch.append(piece.view);
      piece.release();
    }
  }
  const std::shared_ptr<const MappedFile> copy = scratch.map();
  std::string_view rest = copy->bytes();
  for (const auto& each : elements) {
    each->bytes_ = {rest.substr(0, each->bytes_.view.size()), copy};
    rest.remove_prefix(each->bytes_.view.size());
  }
}

// malloc would keep the memory of a weight that is freed between two that live on.
Tensor allocate_weight(DType dtype, const Sizes& sizes) {
  constexpr int64_t kLarge = 128 << 10;
  const int64_t bytes = element_count(sizes) * size_of(dtype);
  if (bytes < kLarge) return {dtype, sizes};
  void* data = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (data == MAP_FAILED) fail("not enough memory for {} bytes", bytes);
  madvise(data, bytes, MADV_HUGEPAGE);
  return {dtype, sizes, data,
          std::shared_ptr<void>(data, [bytes](void* pages) { munmap(pages, bytes); })};
}

}  // namespace kiln
