# The toolchain of the portable wheel: the usual compiler, with conda-forge's glibc 2.28, C++ library
# and LLVM in place of the system's. scripts/wheel.sh installs them.
cmake_path(GET CMAKE_CURRENT_LIST_DIR PARENT_PATH checkout)
set(tools "${checkout}/build/manylinux/tools")
file(GLOB CMAKE_SYSROOT "${tools}/*-conda-linux-gnu/sysroot")
file(GLOB gcc "${tools}/lib/gcc/*-conda-linux-gnu/*")

set(CMAKE_FIND_ROOT_PATH "${tools}")
set(CMAKE_PREFIX_PATH "${tools}")
set(CMAKE_FIND_ROOT_PATH_MODE_PROGRAM NEVER)
set(ENV{PKG_CONFIG_LIBDIR} "${tools}/lib/pkgconfig")

file(GLOB cxx_configuration "${gcc}/include/c++/*-conda-linux-gnu")
set(CMAKE_CXX_STANDARD_INCLUDE_DIRECTORIES
    "${gcc}/include/c++" "${cxx_configuration}" "${tools}/include")
add_link_options("--gcc-install-dir=${gcc}")

# Systems of that age have too old a C++ library, so each binary holds its own, and hides it.
add_link_options(-static-libstdc++ LINKER:--exclude-libs,ALL)
