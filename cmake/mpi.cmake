# The optional component spool::mpi.

set(default OFF)
if(PROJECT_IS_TOP_LEVEL)
  set(default AUTO)
endif()
set(SPOOL_MPI ${default} CACHE STRING "Build spool::mpi: ON, OFF, or AUTO for where there is an MPI")
if(SPOOL_MPI STREQUAL AUTO)
  find_package(MPI 3 QUIET COMPONENTS CXX)
elseif(SPOOL_MPI)
  find_package(MPI 3 REQUIRED COMPONENTS CXX)
endif()
if(NOT SPOOL_MPI OR NOT MPI_CXX_FOUND)
  return()
endif()

add_library(spool_mpi ${mpi_sources})
add_library(spool::mpi ALIAS spool_mpi)
set_target_properties(spool_mpi PROPERTIES EXPORT_NAME mpi POSITION_INDEPENDENT_CODE ON
  VERSION ${PROJECT_VERSION} SOVERSION ${PROJECT_VERSION_MAJOR}.${PROJECT_VERSION_MINOR}
  INSTALL_RPATH "$ORIGIN;${CMAKE_INSTALL_RPATH}")
# A program that starts MPI itself needs the same one.
target_link_libraries(spool_mpi PUBLIC spool::spool MPI::MPI_CXX)
target_compile_definitions(spool_mpi PRIVATE OMPI_SKIP_MPICXX MPICH_SKIP_MPICXX)
target_compile_options(spool_mpi PRIVATE $<$<CONFIG:Release>:-O2>)
