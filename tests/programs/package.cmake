if(NOT SPOOL_INSTALL)
  return()
endif()

if(SPOOL_SANITIZE)
  set(sanitize_flag -fsanitize=${SPOOL_SANITIZE})
endif()
file(CONFIGURE OUTPUT package_settings.cmake CONTENT [[
set(source_dir "@PROJECT_SOURCE_DIR@")
set(build_dir "@PROJECT_BINARY_DIR@")
set(libdir "@CMAKE_INSTALL_LIBDIR@")
set(version "@PROJECT_VERSION@")
set(is_static "@is_static@")
set(pkg_config "@PKG_CONFIG_EXECUTABLE@")
set(ENV{CMAKE_GENERATOR} "@CMAKE_GENERATOR@")
set(ENV{CXX} "@CMAKE_CXX_COMPILER@")
set(ENV{CXXFLAGS} "@CMAKE_CXX_FLAGS@ @sanitize_flag@")
set(ENV{LDFLAGS} "@CMAKE_EXE_LINKER_FLAGS@")
set(library_prefixes "@CMAKE_PREFIX_PATH@")
]] @ONLY)

add_test(NAME package/moved_install
  COMMAND ${CMAKE_COMMAND} -P ${CMAKE_CURRENT_LIST_DIR}/package/moved_install.cmake)
