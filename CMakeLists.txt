cmake_minimum_required(VERSION 3.22)
project(spool VERSION 0.1.0 LANGUAGES CXX
  DESCRIPTION "Autograd and small neural networks in C++20")

if(PROJECT_IS_TOP_LEVEL)
  include(cmake/development.cmake)
endif()
option(SPOOL_INSTALL "Install the library, its headers and its package files" ${PROJECT_IS_TOP_LEVEL})

# Headers sit beside their sources. These links give them the prefix <spool/...>.
set(SPOOL_FOLDERS core autograd ops debug io nn train)
set(SPOOL_INCLUDE_DIR ${PROJECT_BINARY_DIR}/include)
file(MAKE_DIRECTORY ${SPOOL_INCLUDE_DIR}/spool)
foreach(entry ${SPOOL_FOLDERS} models onnx spool.h models.h mpi.h onnx.h train.h)
  file(CREATE_LINK ${PROJECT_SOURCE_DIR}/${entry} ${SPOOL_INCLUDE_DIR}/spool/${entry} SYMBOLIC)
endforeach()
configure_file(cmake/version.h.in ${SPOOL_INCLUDE_DIR}/spool/version.h @ONLY)

list(TRANSFORM SPOOL_FOLDERS APPEND /*.cpp OUTPUT_VARIABLE patterns)
file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${patterns})
file(GLOB_RECURSE mpi_sources CONFIGURE_DEPENDS nn/mpi/*.cpp train/mpi/*.cpp)
list(REMOVE_ITEM sources ${mpi_sources})
add_library(spool ${sources})
add_library(spool::spool ALIAS spool)
# Programs compile the layout of a Tensor into their own code, and a minor release may change it.
set_target_properties(spool PROPERTIES POSITION_INDEPENDENT_CODE ON
  VERSION ${PROJECT_VERSION} SOVERSION ${PROJECT_VERSION_MAJOR}.${PROJECT_VERSION_MINOR})
target_compile_features(spool PUBLIC cxx_std_20)
target_include_directories(spool PUBLIC $<BUILD_INTERFACE:${SPOOL_INCLUDE_DIR}>)
# The hot loops are written in vectors already: -O3 would only add build time and size. A product
# and a sum fuse only where the code says so, which gives a shortcut the bits of the long way.
target_compile_options(spool PRIVATE -fno-semantic-interposition -ffp-contract=off
  "$<$<CONFIG:Release>:-O2;-ftree-vectorize;-falign-loops=32>")
target_compile_definitions(spool PRIVATE
  SPOOL_SANITIZED=$<BOOL:${sanitizers}>
  # Every target costs build time and size, and the ones left out would gain little.
  "HWY_DISABLED_TARGETS=(~(HWY_AVX3|HWY_AVX2|HWY_NEON|HWY_EMU128|HWY_SCALAR))")

# Every aarch64 processor has NEON, so there is nothing to choose at run time. Highway's way of
# choosing would compile the kernels for AES as well, and this is its switch for that.
if(CMAKE_SYSTEM_PROCESSOR MATCHES "aarch64|arm64")
  target_compile_definitions(spool PRIVATE TOOLCHAIN_MISS_SYS_AUXV_H)
endif()

# Two kinds of file cannot share a unit: Highway includes its own again for each instruction set,
# and the linear algebra gives Eigen another name.
foreach(source ${sources})
  file(STRINGS ${source} stands_alone REGEX "foreach_target|matrix_stack.h" LIMIT_COUNT 1)
  if(stands_alone)
    set_source_files_properties(${source} PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
  endif()
endforeach()

# The gdb printer needs the layout of a Tensor, which the compiler describes beside its code only.
# In a library that has no other debug information, it is kept small, and names no local folder.
set(sparing -gz $<$<CXX_COMPILER_ID:GNU>:-fno-var-tracking>
  -ffile-prefix-map=${PROJECT_SOURCE_DIR}=. -ffile-prefix-map=${PROJECT_BINARY_DIR}=.)
set_source_files_properties(autograd/tensor.cpp PROPERTIES
  COMPILE_OPTIONS "-g;$<$<NOT:$<CONFIG:Debug,RelWithDebInfo>>:${sparing}>")

include(cmake/dependencies.cmake)
include(cmake/gpu.cmake)
include(cmake/moved_headers.cmake)
include(cmake/viewer.cmake)
include(cmake/mpi.cmake)
include(cmake/models.cmake)
include(cmake/onnx.cmake)
if(SPOOL_INSTALL)
  include(cmake/install.cmake)
endif()

if(NOT PROJECT_IS_TOP_LEVEL)
  include(cmake/subproject.cmake)
  return()
endif()

if(SPOOL_INSTALL)
  include(cmake/deb.cmake)
endif()
if(SPOOL_BUILD_EXAMPLES)
  add_subdirectory(examples)
endif()
if(BUILD_TESTING)
  enable_testing()
  add_subdirectory(tests)
endif()
if(SPOOL_BUILD_BENCHMARKS)
  add_subdirectory(bench)
endif()
