find_package(GTest REQUIRED)
include(GoogleTest)

add_library(test_support OBJECT support/own_cache_folder.cpp support/sanitizer_hooks.cpp)

function(kiln_test_settings target)
  # Tests spend their time in the library, so optimising them only slows the build.
  target_compile_options(${target} PRIVATE -O0)
  target_precompile_headers(${target} PRIVATE ${kiln_common_headers} <gtest/gtest.h>)
  target_include_directories(${target} PRIVATE "${CMAKE_CURRENT_SOURCE_DIR}")
endfunction()

# The kernel tests that the CPU's program and the GPU's both run.
file(GLOB shared_sources CONFIGURE_DEPENDS targets/common/*.cpp)
add_library(kernel_tests OBJECT ${shared_sources})
kiln_test_settings(kernel_tests)
target_link_libraries(kernel_tests PUBLIC kiln_lowering kiln_ref GTest::gtest)

# The C++ tests of one folder, as the program `${folder}_test`. If the folder has a quick.txt, the
# tests that it does not name get the label `slow`.
function(kiln_test folder)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS "${folder}/*.cpp")
  list(REMOVE_ITEM sources ${shared_sources})
  add_executable(${folder}_test ${sources})
  kiln_test_settings(${folder}_test)
  target_link_libraries(${folder}_test PRIVATE ${ARGN} test_support GTest::gtest_main)
  set(discovery ${folder}_test DISCOVERY_MODE PRE_TEST NO_PRETTY_VALUES TEST_PREFIX ${folder}.)
  set(list "${CMAKE_CURRENT_SOURCE_DIR}/${folder}/quick.txt")
  if(NOT EXISTS "${list}")
    gtest_discover_tests(${discovery})
    return()
  endif()
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS "${list}")
  file(STRINGS "${list}" quick REGEX "^[^#]")
  list(JOIN quick ":" quick)
  gtest_discover_tests(${discovery} TEST_FILTER "${quick}")
  gtest_discover_tests(${discovery} TEST_FILTER "-${quick}" PROPERTIES LABELS slow)
endfunction()

kiln_test(api libgraphkiln)
kiln_test(driver kiln_driver)
kiln_test(gpu kernel_tests kiln_gpu)
kiln_test(ir kiln_ir)
kiln_test(ops kiln_ops kiln_ref)
kiln_test(passes kiln_passes kiln_ref)
kiln_test(runtime kiln_runtime)
# The kernel tests also generate code for AArch64, and run it under qemu.
kiln_test(targets kernel_tests kiln_cpu LLVMAArch64CodeGen)

add_custom_target(threaded_tests DEPENDS api_test runtime_test)

add_executable(list_kernels tools/list_kernels.cpp)
target_link_libraries(list_kernels PRIVATE kiln_driver)
target_include_directories(list_kernels PRIVATE "${CMAKE_CURRENT_SOURCE_DIR}")

add_executable(tile_amounts tools/tile_amounts.cpp)
target_link_libraries(tile_amounts PRIVATE kiln_gpu)
target_include_directories(tile_amounts PRIVATE "${CMAKE_CURRENT_SOURCE_DIR}")

add_library(stand_in_driver MODULE tools/stand_in_driver.c)

add_subdirectory(emulator)
add_subdirectory(fuzz)
