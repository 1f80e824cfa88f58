# Installed files find each other by relative paths, so the prefix can be moved.
include(CMakePackageConfigHelpers)
include(GNUInstallDirs)

file(RELATIVE_PATH bin_to_lib "${CMAKE_INSTALL_FULL_BINDIR}" "${CMAKE_INSTALL_FULL_LIBDIR}")
set_target_properties(graphkiln PROPERTIES INSTALL_RPATH "$ORIGIN/${bin_to_lib}")

install(TARGETS graphkiln)
install(TARGETS libgraphkiln EXPORT graphkiln INCLUDES DESTINATION "${CMAKE_INSTALL_INCLUDEDIR}")
install(TARGETS graphkiln-self-test RUNTIME DESTINATION "${CMAKE_INSTALL_LIBDIR}")
if(TARGET graphkiln_provider)
  set_target_properties(graphkiln_provider PROPERTIES INSTALL_RPATH "$ORIGIN")
  install(TARGETS graphkiln_provider LIBRARY DESTINATION "${CMAKE_INSTALL_LIBDIR}")
endif()
install(DIRECTORY include/graphkiln TYPE INCLUDE)
install(FILES LICENSE TYPE DOC)

# The library has no dependencies to find, so the list of its targets is the whole package.
set(package_folder "${CMAKE_INSTALL_LIBDIR}/cmake/graphkiln")
install(EXPORT graphkiln NAMESPACE graphkiln:: FILE graphkilnConfig.cmake
        DESTINATION "${package_folder}")
write_basic_package_version_file(graphkilnConfigVersion.cmake COMPATIBILITY SameMajorVersion)
install(FILES "${PROJECT_BINARY_DIR}/graphkilnConfigVersion.cmake" DESTINATION "${package_folder}")

file(RELATIVE_PATH lib_to_include "${CMAKE_INSTALL_FULL_LIBDIR}" "${CMAKE_INSTALL_FULL_INCLUDEDIR}")
configure_file(cmake/graphkiln.pc.in graphkiln.pc @ONLY)
install(FILES "${PROJECT_BINARY_DIR}/graphkiln.pc" DESTINATION "${CMAKE_INSTALL_LIBDIR}/pkgconfig")

# The component "python" is the compiled part of the Python package, whose folder is a small prefix.
if(GRAPHKILN_PYTHON)
  set(for_python COMPONENT python EXCLUDE_FROM_ALL)
  cmake_path(SET lib NORMALIZE "bin/${bin_to_lib}")
  set_target_properties(graphkiln_python PROPERTIES INSTALL_RPATH "$ORIGIN/${lib}")
  install(TARGETS graphkiln_python LIBRARY DESTINATION graphkiln ${for_python})
  install(TARGETS graphkiln RUNTIME DESTINATION graphkiln/bin ${for_python})
  if(TARGET graphkiln_provider)
    set_property(TARGET graphkiln_provider APPEND PROPERTY INSTALL_RPATH "$ORIGIN/${lib}")
    install(TARGETS graphkiln_provider LIBRARY DESTINATION graphkiln ${for_python})
  endif()
  install(TARGETS graphkiln-self-test RUNTIME DESTINATION "graphkiln/${lib}" ${for_python})
  # A wheel cannot hold links.
  install(TARGETS libgraphkiln LIBRARY DESTINATION "graphkiln/${lib}" ${for_python} NAMELINK_SKIP)
endif()
