#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <string_view>

#include "import/common/model_files.h"
#include "import/common/source.h"

// What the fuzz targets share. A finding is a crash, a sanitizer's report, an exception that is no
// Error, an Error that blames the compiler, or passing libFuzzer's limits on time and memory.
namespace kiln::fuzz {

inline constexpr int64_t kMemoryLimit = 16 << 20;

inline std::string_view as_text(const uint8_t* data, size_t size) {
  return {reinterpret_cast<const char*>(data), size};
}

// Aborts unless `message` is that of a refusal.
void expect_refusal(std::string_view message);

// Opens a model, imports it, and takes it through the passes. The graph is verified after each.
// If GRAPHKILN_FUZZ_RUN is "ref" or "cpu", it runs the model on that target instead.
//
// It answers libFuzzer: -1 keeps a file that did not open out of the corpus, which would otherwise
// fill with such files, and few mutations would reach the operators.
int read_model(ModelFiles::Contents files,
               const std::function<std::unique_ptr<Source>(std::shared_ptr<ModelFiles>)>& open);

}  // namespace kiln::fuzz
