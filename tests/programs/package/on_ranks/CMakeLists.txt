# A project that asks for the component mpi.
cmake_minimum_required(VERSION 3.22)
project(on_ranks LANGUAGES CXX)

find_package(spool QUIET COMPONENTS mpi)
message(STATUS "found: ${spool_FOUND}. ${spool_NOT_FOUND_MESSAGE}")
if(spool_FOUND)
  add_executable(count count.cpp)
  target_link_libraries(count PRIVATE spool::mpi)
endif()
