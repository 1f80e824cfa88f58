# Debian's CMake package for libzip names programs that libzip-dev does not install.
pkg_check_modules(libzip REQUIRED IMPORTED_TARGET libzip)
# It is under the LGPL, so it stays a shared library that a user can replace.
pkg_check_modules(libexif REQUIRED IMPORTED_TARGET libexif)
find_library(stb_library NAMES libstb.a stb REQUIRED)

file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_executable(graphkiln ${sources})
set_target_properties(graphkiln PROPERTIES RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}")
target_include_directories(graphkiln PRIVATE "${PROJECT_SOURCE_DIR}")
# The library hides its own copy of kiln_ir, whose tensors the program uses to hold arrays.
target_link_libraries(graphkiln PRIVATE
  libgraphkiln kiln_ir PkgConfig::libexif PkgConfig::libzip "${stb_library}")
target_link_options(graphkiln PRIVATE LINKER:--gc-sections)
# CLI11 and nlohmann-json are slow to optimise, and handle one command line or one report.
set_source_files_properties(dims.cpp main.cpp reports.cpp PROPERTIES COMPILE_OPTIONS -O0)
