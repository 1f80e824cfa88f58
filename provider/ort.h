#pragma once

#include <onnxruntime_cxx_api.h>

#include <cstdint>
#include <exception>

namespace kiln::provider {

// That of ONNX Runtime 1.23. The headers may be later, but nothing that they add may be used.
inline constexpr uint32_t kApiVersion = 23;
inline constexpr const char* kProviderName = "GraphkilnExecutionProvider";

// For the functions that ONNX Runtime calls, which no exception may leave. With ORT_EP_FAIL, one
// bad input would make a Python session give up the provider for good.
template <class Body>
OrtStatus* as_status(const Body& body) noexcept {
  try {
    body();
    return nullptr;
  } catch (const std::exception& error) {
    return Ort::GetApi().CreateStatus(ORT_FAIL, error.what());
  } catch (...) {
    return Ort::GetApi().CreateStatus(ORT_FAIL, "graphkiln failed with an unknown exception");
  }
}

}  // namespace kiln::provider
