cmake_minimum_required(VERSION 3.22)
project(spool VERSION 0.1.0 LANGUAGES CXX
  DESCRIPTION "Autograd and small neural networks in C++20")

option(BUILD_TESTING "Build the tests" ${PROJECT_IS_TOP_LEVEL})
option(SPOOL_BUILD_EXAMPLES "Build the examples" ${PROJECT_IS_TOP_LEVEL})
option(SPOOL_BUILD_BENCHMARKS "Build the benchmarks, which need Google Benchmark" OFF)
option(SPOOL_WARNINGS_AS_ERRORS "Treat compiler warnings as errors" $ENV{SPOOL_WARNINGS_AS_ERRORS})
set(SPOOL_SANITIZE "" CACHE STRING "Sanitizers to build with, such as address,undefined")

if(PROJECT_IS_TOP_LEVEL)
  include(cmake/development.cmake)
endif()

# Headers sit beside their sources. These links give them the prefix <spool/...>.
set(SPOOL_FOLDERS core autograd ops debug io nn)
set(SPOOL_INCLUDE_DIR ${PROJECT_BINARY_DIR}/include)
file(MAKE_DIRECTORY ${SPOOL_INCLUDE_DIR}/spool)
foreach(entry ${SPOOL_FOLDERS} spool.h)
  file(CREATE_LINK ${PROJECT_SOURCE_DIR}/${entry} ${SPOOL_INCLUDE_DIR}/spool/${entry} SYMBOLIC)
endforeach()

list(TRANSFORM SPOOL_FOLDERS APPEND /*.cpp OUTPUT_VARIABLE patterns)
file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${patterns})
add_library(spool ${sources})
add_library(spool::spool ALIAS spool)
set_target_properties(spool PROPERTIES POSITION_INDEPENDENT_CODE ON)
target_compile_features(spool PUBLIC cxx_std_20)
target_include_directories(spool PUBLIC $<BUILD_INTERFACE:${SPOOL_INCLUDE_DIR}>)
# The hot loops are written in vectors already: -O3 would only add build time and size. Every op
# reads thread-local state, which is small enough for the fast model even in a plug-in.
target_compile_options(spool PRIVATE -fno-semantic-interposition -ftls-model=initial-exec
  "$<$<CONFIG:Release>:-O2;-ftree-vectorize>")
target_compile_definitions(spool PRIVATE
  SPOOL_SANITIZED=$<BOOL:${SPOOL_SANITIZE}>
  # Every target costs build time and size, and the ones left out would gain little.
  "HWY_DISABLED_TARGETS=(~(HWY_AVX3|HWY_AVX2|HWY_NEON|HWY_EMU128|HWY_SCALAR))")

# Highway compiles these once for each instruction set, by including them again.
foreach(source ${sources})
  file(STRINGS ${source} dispatches REGEX foreach_target LIMIT_COUNT 1)
  if(dispatches)
    set_source_files_properties(${source} PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
  endif()
endforeach()

# The gdb printer needs the layout of a Tensor, which the compiler describes beside its code only.
set_source_files_properties(autograd/tensor.cpp PROPERTIES COMPILE_OPTIONS -g)

include(cmake/viewer.cmake)
include(cmake/dependencies.cmake)
target_link_libraries(spool PUBLIC fmt::fmt PRIVATE ${SPOOL_PRIVATE_DEPENDENCIES})

# Eigen is all headers, so only the build needs it.
find_package(Eigen3 REQUIRED NO_MODULE)
target_link_libraries(spool PRIVATE $<BUILD_INTERFACE:Eigen3::Eigen>)

include(cmake/install.cmake)

if(BUILD_TESTING AND PROJECT_IS_TOP_LEVEL)
  enable_testing()
  add_subdirectory(tests)
endif()
if(SPOOL_BUILD_EXAMPLES)
  add_subdirectory(examples)
endif()
if(SPOOL_BUILD_BENCHMARKS)
  add_subdirectory(bench)
endif()
