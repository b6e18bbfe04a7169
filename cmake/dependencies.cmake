# What the library links. The installed package runs this file too.

find_package(fmt 9 REQUIRED)
find_package(OpenMP REQUIRED COMPONENTS CXX)
find_package(Threads REQUIRED)
find_package(ZLIB REQUIRED)
find_package(PkgConfig REQUIRED)
pkg_check_modules(spool_dw REQUIRED IMPORTED_TARGET libdw)
pkg_check_modules(spool_highway REQUIRED IMPORTED_TARGET libhwy>=1.0)
pkg_check_modules(spool_openblas REQUIRED IMPORTED_TARGET openblas)

find_library(SPOOL_CSV_LIBRARY csv REQUIRED)

set(SPOOL_PRIVATE_DEPENDENCIES
  ${SPOOL_CSV_LIBRARY}
  OpenMP::OpenMP_CXX
  PkgConfig::spool_dw
  PkgConfig::spool_highway
  PkgConfig::spool_openblas
  Threads::Threads
  ZLIB::ZLIB)
