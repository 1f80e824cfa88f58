find_package(Threads REQUIRED)
find_library(hwloc_library hwloc REQUIRED)
find_library(isal_library isal REQUIRED)
find_library(re2_library re2 REQUIRED)
find_library(snappy_library snappy REQUIRED)
llvm_map_components_to_libnames(llvm_libraries orcjit native)

kiln_layer(kiln_base base Threads::Threads "${re2_library}")
kiln_layer(kiln_ir ir kiln_base)
kiln_layer(kiln_ops ops kiln_ir)
kiln_layer(kiln_compose compose kiln_ops)
kiln_layer(kiln_import import/common kiln_compose)
kiln_layer(kiln_onnx import/onnx kiln_import)
kiln_layer(kiln_tf import/tf kiln_import "${isal_library}" "${snappy_library}")
kiln_layer(kiln_tflite import/tflite kiln_tf)
# With this, FlatBuffers is only headers.
target_compile_definitions(kiln_tflite PRIVATE FLATBUFFERS_LOCALE_INDEPENDENT=0)
kiln_layer(kiln_passes passes kiln_compose)
kiln_layer(kiln_runtime runtime kiln_ops "${hwloc_library}")
kiln_layer(kiln_ref targets/ref kiln_runtime)

kiln_layer(kiln_lowering targets/common kiln_passes kiln_runtime)
kiln_layer(kiln_gpu targets/gpu kiln_lowering ${CMAKE_DL_LIBS})

kiln_layer(kiln_cpu targets/cpu kiln_lowering)
target_include_directories(kiln_cpu SYSTEM PRIVATE ${LLVM_INCLUDE_DIRS})
target_link_libraries(kiln_cpu PRIVATE ${llvm_libraries})

kiln_layer(kiln_driver driver kiln_onnx kiln_tflite kiln_passes kiln_ref kiln_cpu kiln_gpu)

# The one shared library, and so the one copy of LLVM, behind the Python module and the program.
file(GLOB api_sources CONFIGURE_DEPENDS api/*.cpp)
set(exports "${CMAKE_CURRENT_SOURCE_DIR}/api/exports.map")
add_library(libgraphkiln SHARED ${api_sources})
add_library(graphkiln::graphkiln ALIAS libgraphkiln)
set_target_properties(libgraphkiln PROPERTIES
  OUTPUT_NAME graphkiln
  EXPORT_NAME graphkiln
  SOVERSION ${PROJECT_VERSION_MAJOR}
  LIBRARY_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}"
  LINK_DEPENDS "${exports}")
target_compile_definitions(libgraphkiln PRIVATE GRAPHKILN_VERSION="${PROJECT_VERSION}")
target_compile_features(libgraphkiln PUBLIC cxx_std_20)
target_include_directories(libgraphkiln PUBLIC "$<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>")
target_link_libraries(libgraphkiln PRIVATE kiln_driver)
target_link_options(libgraphkiln PRIVATE
  "LINKER:--version-script=${exports}" LINKER:--exclude-libs,ALL,--gc-sections,--as-needed
  LINKER:--build-id=sha1)  # which keys the kernel cache

# The library starts this, from its own folder, to test a device.
add_executable(graphkiln-self-test api/self_test.c)
set_target_properties(graphkiln-self-test PROPERTIES RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}")
target_link_libraries(graphkiln-self-test PRIVATE Threads::Threads ${CMAKE_DL_LIBS})
add_dependencies(libgraphkiln graphkiln-self-test)

if(GRAPHKILN_SANITIZE)  # A sanitizer's functions are in the program.
  set_target_properties(graphkiln-self-test PROPERTIES LINKER_LANGUAGE CXX)
else()
  target_link_options(libgraphkiln PRIVATE LINKER:--no-undefined)
endif()
