# Nearly every file includes these, and parsing them is a third of a clean build.
set(kiln_common_headers <algorithm> <array> <functional> <list> <map> <memory> <optional> <string>
    <unordered_map> <unordered_set> <variant> <vector>)

# A folder of src/ as a static library that may use only the libraries named after it.
function(kiln_layer name folder)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS "${folder}/*.cpp" "${folder}/*.h")
  add_library(${name} STATIC ${sources})
  set_target_properties(${name} PROPERTIES LINKER_LANGUAGE CXX)
  target_include_directories(${name} PUBLIC "${PROJECT_SOURCE_DIR}/src")
  target_link_libraries(${name} PUBLIC ${ARGN})
  list(LENGTH sources count)
  if(count GREATER 16)
    target_precompile_headers(${name} PRIVATE ${kiln_common_headers})
  endif()
endfunction()
