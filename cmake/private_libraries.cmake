# Looks for the libraries that spool links and its headers do not show. A static install runs this
# file too, since its users link them.
#
# spool_find_private_libraries(TARGETS_VARIABLE MISSING_VARIABLE [QUIET])
function(spool_find_private_libraries targets_variable missing_variable)
  find_package(OpenMP ${ARGN} COMPONENTS CXX)
  find_package(Threads ${ARGN})
  find_package(ZLIB ${ARGN})
  find_package(PkgConfig ${ARGN})
  if(PKG_CONFIG_FOUND)
    pkg_check_modules(spool_libdw ${ARGN} IMPORTED_TARGET libdw)
    pkg_check_modules(spool_libhwy ${ARGN} IMPORTED_TARGET libhwy>=1.0)
    pkg_check_modules(spool_openblas ${ARGN} IMPORTED_TARGET openblas)
  endif()

  # libcsv comes with no package file of either kind.
  find_library(SPOOL_CSV_LIBRARY csv)
  find_path(SPOOL_CSV_INCLUDE_DIR csv.h)
  if(SPOOL_CSV_LIBRARY AND SPOOL_CSV_INCLUDE_DIR AND NOT TARGET spool::libcsv)
    add_library(spool::libcsv UNKNOWN IMPORTED)
    set_target_properties(spool::libcsv PROPERTIES
      IMPORTED_LOCATION ${SPOOL_CSV_LIBRARY} INTERFACE_INCLUDE_DIRECTORIES ${SPOOL_CSV_INCLUDE_DIR})
  endif()

  set(targets spool::libcsv OpenMP::OpenMP_CXX PkgConfig::spool_libdw PkgConfig::spool_libhwy
    PkgConfig::spool_openblas Threads::Threads ZLIB::ZLIB)
  set(names libcsv OpenMP "libdw (by pkg-config)" "Highway 1.0 or newer (by pkg-config)"
    "OpenBLAS (by pkg-config)" threads zlib)
  set(missing "")
  foreach(target name IN ZIP_LISTS targets names)
    if(NOT TARGET ${target})
      list(APPEND missing "${name}")
    endif()
  endforeach()
  list(JOIN missing ", " missing)
  set(${targets_variable} ${targets} PARENT_SCOPE)
  set(${missing_variable} "${missing}" PARENT_SCOPE)
endfunction()
