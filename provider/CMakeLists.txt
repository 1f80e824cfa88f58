# ./dev puts the headers here. The glob has CMake run again when they arrive.
set(fetched "${PROJECT_SOURCE_DIR}/build/onnxruntime/include")
file(GLOB fetched_headers CONFIGURE_DEPENDS "${fetched}/*.h")
find_path(ONNXRUNTIME_INCLUDE_DIR onnxruntime_ep_c_api.h HINTS "${fetched}"
          PATH_SUFFIXES onnxruntime onnxruntime/core/session
          DOC "The folder with the headers of ONNX Runtime 1.23 or later")
if(NOT EXISTS "${ONNXRUNTIME_INCLUDE_DIR}/onnxruntime_ep_c_api.h")
  message(STATUS "Leaving out the provider for ONNX Runtime: set ONNXRUNTIME_INCLUDE_DIR to the "
                 "headers of 1.23 or later, which conda-forge has in onnxruntime-cpp")
  return()
endif()

file(GLOB sources CONFIGURE_DEPENDS *.cpp)
set(exports "${CMAKE_CURRENT_SOURCE_DIR}/exports.map")
add_library(graphkiln_provider MODULE ${sources})
set_target_properties(graphkiln_provider PROPERTIES
  LIBRARY_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}"
  LINK_DEPENDS "${exports}")
target_include_directories(graphkiln_provider PRIVATE "${PROJECT_SOURCE_DIR}")
target_include_directories(graphkiln_provider SYSTEM PRIVATE "${ONNXRUNTIME_INCLUDE_DIR}")
# ONNX Runtime hands over its functions when it loads the library.
target_compile_definitions(graphkiln_provider PRIVATE ORT_API_MANUAL_INIT)
target_link_libraries(graphkiln_provider PRIVATE libgraphkiln)
# It stays loaded once it is unregistered, since graphkiln's threads outlive it.
target_link_options(graphkiln_provider PRIVATE
  "LINKER:--version-script=${exports}" LINKER:--gc-sections,-z,nodelete)
if(NOT GRAPHKILN_SANITIZE)
  target_link_options(graphkiln_provider PRIVATE LINKER:--no-undefined)
endif()

if(GRAPHKILN_TESTS)
  # A test links it to the ONNX Runtime of the Python environment.
  add_library(provider_example STATIC "${PROJECT_SOURCE_DIR}/examples/provider.cpp")
  target_include_directories(provider_example SYSTEM PRIVATE "${ONNXRUNTIME_INCLUDE_DIR}")
endif()
