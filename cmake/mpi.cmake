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

spool_part(mpi_code COLD nn/mpi/*.cpp train/mpi/*.cpp)
target_link_libraries(spool_mpi_code PRIVATE MPI::MPI_CXX)
target_compile_definitions(spool_mpi_code PRIVATE OMPI_SKIP_MPICXX MPICH_SKIP_MPICXX)
spool_library(spool_mpi PARTS mpi_code)
# A program that starts MPI itself needs the same one.
target_link_libraries(spool_mpi PUBLIC spool::spool MPI::MPI_CXX)
