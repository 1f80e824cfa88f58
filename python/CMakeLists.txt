if(NOT nanobind_DIR)
  execute_process(COMMAND "${Python_EXECUTABLE}" -m nanobind --cmake_dir
                  OUTPUT_VARIABLE nanobind_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE)
endif()
find_package(nanobind CONFIG REQUIRED)

# The build folder holds a package that can be imported, with links to its sources and the program.
set(package "${CMAKE_CURRENT_BINARY_DIR}/graphkiln")
file(MAKE_DIRECTORY "${package}/bin")
file(CREATE_LINK "${PROJECT_BINARY_DIR}/graphkiln" "${package}/bin/graphkiln" SYMBOLIC)
file(GLOB_RECURSE sources CONFIGURE_DEPENDS graphkiln/*.py graphkiln/*.pyi graphkiln/py.typed
     graphkiln/PKG-INFO)
foreach(source IN LISTS sources)
  file(RELATIVE_PATH name "${CMAKE_CURRENT_SOURCE_DIR}/graphkiln" "${source}")
  cmake_path(GET name PARENT_PATH folder)
  file(MAKE_DIRECTORY "${package}/${folder}")
  file(CREATE_LINK "${source}" "${package}/${name}" SYMBOLIC)
endforeach()

# nanobind has a stable ABI from Python 3.12 on, and ignores the request before that.
nanobind_add_module(graphkiln_python STABLE_ABI NB_DOMAIN graphkiln NB_SUPPRESS_WARNINGS
                    arrays.cpp cuda_arrays.cpp description.cpp graph.cpp interpreter.cpp module.cpp)
set_target_properties(graphkiln_python PROPERTIES
  OUTPUT_NAME _core
  LIBRARY_OUTPUT_DIRECTORY "${package}")
target_link_libraries(graphkiln_python PRIVATE libgraphkiln kiln_base)

if(TARGET graphkiln_provider)
  file(CREATE_LINK "${PROJECT_BINARY_DIR}/libgraphkiln_provider.so"
       "${package}/libgraphkiln_provider.so" SYMBOLIC)
  add_dependencies(graphkiln_python graphkiln_provider)
endif()
