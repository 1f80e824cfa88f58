#pragma once

#include <functional>
#include <optional>
#include <string>
#include <string_view>

#include "driver/int8/calibration.h"
#include "import/common/model_files.h"
#include "runtime/kernel_cache.h"

// The .kiln file, as docs/saved-models.md lays it out.
namespace kiln::driver {

struct SavedModel {
  std::string options;  // a protobuf message, which is the public API's to read
  ModelFiles::Contents files;
  std::optional<Calibration> calibration;
  KernelCache::Entries kernels;
};

bool is_saved_model(std::string_view bytes);  // judging by how it starts

void write_saved_model(const SavedModel& model,
                       const std::function<void(std::string_view)>& append);

// Checks every byte first. The result's files are parts of `bytes`, and it has kernels only if
// this build of the library wrote them.
SavedModel read_saved_model(const Bytes& bytes);

// For a field that this release does not know, and that may change what the model computes.
[[noreturn]] void refuse_newer_field(uint32_t field, std::string_view message);

}  // namespace kiln::driver
