cmake_minimum_required(VERSION 3.25)

include(cmake/dependencies.cmake)
kiln_require_compiler("${CMAKE_CXX_COMPILER}")
# LLVM's package configuration needs C.
project(graphkiln VERSION 0.1.0 LANGUAGES C CXX)

option(GRAPHKILN_PYTHON "Build the Python package" ON)
option(GRAPHKILN_TESTS "Build the C++ tests" OFF)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
add_compile_options(-Wall -Wextra -Wno-sign-compare -Wno-missing-field-initializers
                    -ffunction-sections -fdata-sections)

include(cmake/sanitizers.cmake)

kiln_find_dependencies()

include(cmake/layer.cmake)
add_subdirectory(src)
add_subdirectory(cli)
add_subdirectory(provider)

if(GRAPHKILN_PYTHON)
  add_subdirectory(python)
endif()

include(cmake/install.cmake)

if(GRAPHKILN_TESTS)
  enable_testing()
  add_subdirectory(tests)

  foreach(suffix c cpp)
    add_executable(custom_op_${suffix} examples/custom_op.${suffix})
    target_link_libraries(custom_op_${suffix} PRIVATE libgraphkiln m)
  endforeach()

  # The benchmark's yardstick.
  add_executable(fma_peak bench/fma_peak.cpp)
  target_compile_options(fma_peak PRIVATE -march=native -ffp-contract=fast)
endif()
