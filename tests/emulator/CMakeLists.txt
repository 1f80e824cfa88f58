# NVIDIA's driver and compiler for a card that the host emulates: see docs/finding-faults.md.
add_library(cuda_emulator SHARED driver.cpp instructions.cpp threads.cpp)
set_target_properties(cuda_emulator PROPERTIES OUTPUT_NAME cuda SOVERSION 1 CXX_VISIBILITY_PRESET default)
target_link_libraries(cuda_emulator PRIVATE kiln_base ${CMAKE_DL_LIBS})
target_include_directories(cuda_emulator PRIVATE ..)
target_compile_definitions(cuda_emulator PRIVATE
  EMULATOR_FOLDER="${CMAKE_CURRENT_BINARY_DIR}"
  EMULATOR_COMPILER="/usr/bin/python3 -S '${CMAKE_CURRENT_SOURCE_DIR}/compile.py'")
file(CREATE_LINK libcuda.so.1 "${CMAKE_CURRENT_BINARY_DIR}/libnvrtc.so.13" SYMBOLIC)
