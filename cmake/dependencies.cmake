# pip shows a failed build as pages of output, so one message says all that must be installed.
function(kiln_fail_without)
  list(JOIN ARGN ", " missing)
  file(STRINGS "${CMAKE_CURRENT_FUNCTION_LIST_DIR}/../requirements/debian.txt" packages
       REGEX "^[^#]")
  list(JOIN packages " " packages)
  message(FATAL_ERROR
    "graphkiln cannot be built without: ${missing}.\n"
    "On Debian 12, this installs all that it needs:\n"
    "  sudo apt-get install ${packages}\n")
endfunction()

# Call this before project(), which stops at a missing compiler with advice of its own.
function(kiln_require_compiler compiler)
  if(NOT compiler)
    return()
  endif()
  list(GET compiler 0 program)  # flags may follow
  find_program(found "${program}" NO_CACHE)
  if(NOT found)
    kiln_fail_without("${program}")
  endif()
endfunction()

# A macro, so that what the packages define reaches the caller.
macro(kiln_find_dependencies)
  set(kiln_missing)

  foreach(header CL/cl.h CLI/App.hpp flatbuffers/flatbuffers.h fmt/core.h hwloc.h isa-l/crc.h
                 libexif/exif-data.h nlohmann/json.hpp protozero/pbf_reader.hpp re2/re2.h
                 snappy-c.h stb/stb_image.h xxhash.h zip.h zlib.h zstd.h)
    unset(kiln_folder)
    find_path(kiln_folder "${header}" NO_CACHE)
    if(NOT kiln_folder)
      list(APPEND kiln_missing "${header}")
    endif()
  endforeach()

  find_package(PkgConfig)
  if(NOT PkgConfig_FOUND)
    list(APPEND kiln_missing pkg-config)
  endif()

  find_package(LLVM 19.1 CONFIG)
  if(NOT LLVM_FOUND)
    list(APPEND kiln_missing "LLVM 19")
  endif()

  if(GRAPHKILN_PYTHON)
    if(NOT Python_EXECUTABLE AND EXISTS "${PROJECT_SOURCE_DIR}/.venv/bin/python")
      set(Python_EXECUTABLE "${PROJECT_SOURCE_DIR}/.venv/bin/python")
    endif()
    find_package(Python 3.10 COMPONENTS Interpreter Development.Module
                 OPTIONAL_COMPONENTS Development.SABIModule)
    if(NOT Python_FOUND)
      list(APPEND kiln_missing "Python 3.10 or later, with its headers")
    endif()
  endif()

  if(kiln_missing)
    kiln_fail_without(${kiln_missing})
  endif()
endmacro()
