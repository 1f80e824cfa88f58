set(includes "${PROJECT_SOURCE_DIR}" "${PROJECT_SOURCE_DIR}/tests" "${PROJECT_SOURCE_DIR}/include")

# Other builds only compile the targets, so that they are linted and do not rot.
if(NOT GRAPHKILN_SANITIZE STREQUAL "address")
  file(GLOB sources CONFIGURE_DEPENDS *.cpp)
  add_library(fuzz_targets OBJECT ${sources})
  target_compile_options(fuzz_targets PRIVATE -O0)
  target_include_directories(fuzz_targets PRIVATE ${includes} "${PROJECT_SOURCE_DIR}/src")
  return()
endif()

add_library(fuzz_reading STATIC reading.cpp)
target_include_directories(fuzz_reading PUBLIC ${includes})
target_link_libraries(fuzz_reading PUBLIC kiln_driver)

# Its own branches would count as coverage.
add_library(protobuf_mutator OBJECT protobuf_mutator.cpp)
target_compile_options(protobuf_mutator PRIVATE -fno-sanitize-coverage=inline-8bit-counters,pc-table)

add_library(npy_reader OBJECT ../../cli/npy.cpp ../../cli/text.cpp)
target_include_directories(npy_reader PRIVATE ${includes} "${PROJECT_SOURCE_DIR}/src")

add_custom_target(fuzz_targets)
function(kiln_fuzz_target name)
  add_executable(fuzz_${name} ${name}.cpp)
  target_include_directories(fuzz_${name} PRIVATE ${includes})
  target_link_libraries(fuzz_${name} PRIVATE ${ARGN})
  target_link_options(fuzz_${name} PRIVATE -fsanitize=fuzzer)
  add_dependencies(fuzz_targets fuzz_${name})
endfunction()

kiln_fuzz_target(onnx fuzz_reading protobuf_mutator)
kiln_fuzz_target(graph_def fuzz_reading protobuf_mutator)
kiln_fuzz_target(saved_model fuzz_reading protobuf_mutator)
kiln_fuzz_target(tflite fuzz_reading)
kiln_fuzz_target(kiln fuzz_reading libgraphkiln)
kiln_fuzz_target(npy npy_reader kiln_ir)
