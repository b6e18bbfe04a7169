include(CMakePackageConfigHelpers)
include(GNUInstallDirs)

set(package_dir ${CMAKE_INSTALL_LIBDIR}/cmake/spool)

install(TARGETS spool EXPORT spool INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(EXPORT spool NAMESPACE spool:: FILE targets.cmake DESTINATION ${package_dir})

# The kernels and the detail folders are the library's own.
install(FILES spool.h DESTINATION ${CMAKE_INSTALL_INCLUDEDIR}/spool)
install(DIRECTORY ${SPOOL_FOLDERS} DESTINATION ${CMAKE_INSTALL_INCLUDEDIR}/spool
  FILES_MATCHING PATTERN *.h PATTERN kernels EXCLUDE PATTERN detail EXCLUDE
  PATTERN gdb EXCLUDE PATTERN viewer EXCLUDE)
install(FILES debug/gdb/spool_printers.py DESTINATION ${CMAKE_INSTALL_DATADIR}/spool)

write_basic_package_version_file(${PROJECT_BINARY_DIR}/spool-config-version.cmake
  COMPATIBILITY AnyNewerVersion)
install(FILES cmake/spool-config.cmake cmake/dependencies.cmake
  ${PROJECT_BINARY_DIR}/spool-config-version.cmake DESTINATION ${package_dir})
