# Nearly every file includes these, and parsing them is a third of a clean build.
set(kiln_common_headers <algorithm> <array> <functional> <list> <map> <memory> <optional> <string>
    <unordered_map> <unordered_set> <variant> <vector>)

# A folder of src/ as a static library that may use only the libraries named after it, and what
# those use. An include from any other folder fails the build.
function(kiln_layer name folder)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS "${folder}/*.cpp" "${folder}/*.h")
  set(allowed ${folder})
  foreach(library IN LISTS ARGN)
    list(APPEND allowed ${kiln_folders_of_${library}})
  endforeach()
  list(REMOVE_DUPLICATES allowed)
  set(kiln_folders_of_${name} ${allowed} PARENT_SCOPE)
  list(JOIN allowed "," allowed)
  set(check "${PROJECT_SOURCE_DIR}/cmake/check_layer.cmake")
  add_custom_command(OUTPUT ${name}.checked DEPENDS ${sources} "${check}" VERBATIM
    COMMAND "${CMAKE_COMMAND}" "-DSOURCE=${CMAKE_CURRENT_SOURCE_DIR}" -DFOLDER=${folder}
            -DALLOWED=${allowed} -DSTAMP=${name}.checked -P "${check}"
    COMMENT "Checking the includes of ${folder}")

  add_custom_target(${name}_includes DEPENDS ${name}.checked)

  add_library(${name} STATIC ${sources})
  add_dependencies(${name} ${name}_includes)
  set_target_properties(${name} PROPERTIES LINKER_LANGUAGE CXX)
  target_include_directories(${name} PUBLIC "${PROJECT_SOURCE_DIR}/src")
  target_link_libraries(${name} PUBLIC ${ARGN})
  list(LENGTH sources count)
  if(count GREATER 16)
    target_precompile_headers(${name} PRIVATE ${kiln_common_headers})
  endif()
endfunction()
