find_package(GTest REQUIRED)
include(GoogleTest)

add_library(own_cache_folder OBJECT support/own_cache_folder.cpp)

# The C++ tests of one folder, as the program `${folder}_test`.
function(kiln_test folder)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS "${folder}/*.cpp")
  if(NOT sources)
    return()
  endif()
  add_executable(${folder}_test ${sources})
  # Tests spend their time in the library, so optimising them only slows the build.
  target_compile_options(${folder}_test PRIVATE -O0)
  target_precompile_headers(${folder}_test PRIVATE ${kiln_common_headers} <gtest/gtest.h>)
  target_include_directories(${folder}_test PRIVATE "${CMAKE_CURRENT_SOURCE_DIR}")
  target_link_libraries(${folder}_test PRIVATE ${ARGN} own_cache_folder GTest::gtest_main)
  gtest_discover_tests(${folder}_test DISCOVERY_MODE PRE_TEST)
endfunction()

kiln_test(api libgraphkiln)
kiln_test(gpu kiln_gpu)
kiln_test(ir kiln_ir)
kiln_test(ops kiln_ops kiln_ref)
kiln_test(passes kiln_passes kiln_ref)
kiln_test(runtime kiln_runtime)
# The kernel tests also generate code for AArch64, and run it under qemu.
kiln_test(targets kiln_cpu kiln_ref LLVMAArch64CodeGen)

add_executable(list_kernels tools/list_kernels.cpp)
target_link_libraries(list_kernels PRIVATE kiln_driver)
