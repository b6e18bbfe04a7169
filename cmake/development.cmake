# Settings for working on spool itself. A project that includes spool gets none of them.

option(BUILD_TESTING "Build the tests, which need Catch2" ON)
option(SPOOL_BUILD_EXAMPLES "Build the examples" ON)
option(SPOOL_BUILD_BENCHMARKS "Build the benchmarks" OFF)
option(SPOOL_WARNINGS_AS_ERRORS "Treat compiler warnings as errors" $ENV{SPOOL_WARNINGS_AS_ERRORS})
option(SPOOL_LIBCXX "Build with Clang's libc++ on a system whose libraries are for libstdc++" OFF)
set(SPOOL_SANITIZE "" CACHE STRING "Sanitizers to build with, such as address,undefined")
string(REPLACE "," "+" sanitizers "${SPOOL_SANITIZE}")  # a comma would split a generator expression

if(NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CONFIGURATION_TYPES)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "The kind of build" FORCE)
endif()

set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)

find_program(CCACHE ccache)
if(CCACHE AND NOT DEFINED CMAKE_CXX_COMPILER_LAUNCHER)
  # Without those two settings it keeps nothing that uses a precompiled header.
  set(CMAKE_CXX_COMPILER_LAUNCHER env CCACHE_SLOPPINESS=pch_defines,time_macros ${CCACHE})
endif()

add_compile_options(-Wall -Wextra -Wpedantic -Wshadow)
if(CMAKE_CXX_COMPILER_ID STREQUAL GNU AND CMAKE_CXX_COMPILER_VERSION VERSION_LESS 13)
  add_compile_options(-Wno-restrict)  # a false alarm inside std::string: GCC bug 105651
endif()
if(CMAKE_CXX_COMPILER_ID STREQUAL GNU AND CMAKE_UNITY_BUILD)
  add_compile_options(-Wno-subobject-linkage)  # it takes each included source for a header
endif()
if(CMAKE_CXX_COMPILER_ID MATCHES Clang)
  add_compile_options(-Wno-pass-failed)  # it leaves some marked loops rolled below -O2
  # It blames a caller of std::stable_sort for what libstdc++ 12 uses inside. GCC checks the rest.
  add_compile_options(-Wno-deprecated-declarations)
endif()
if(SPOOL_WARNINGS_AS_ERRORS)
  add_compile_options(-Werror)
endif()

if(SPOOL_LIBCXX)
  string(APPEND CMAKE_CXX_FLAGS " -stdlib=libc++ -DFMT_HEADER_ONLY")
endif()

if(SPOOL_SANITIZE)
  add_compile_options(-fsanitize=${SPOOL_SANITIZE} -fno-sanitize-recover=all -fno-omit-frame-pointer)
  add_link_options(-fsanitize=${SPOOL_SANITIZE})
  # These would double the build time, and find little that AddressSanitizer does not.
  if(CMAKE_CXX_COMPILER_ID MATCHES Clang AND SPOOL_SANITIZE STREQUAL "address,undefined")
    add_compile_options(-fno-sanitize=vptr,function,null,alignment,object-size,pointer-overflow
      -fsanitize-address-outline-instrumentation -fno-unroll-loops)
  endif()
endif()

# spool_precompile(NAME HEADER FLAG...): reads a header once, for all the small programs that call
# spool_reuse_headers(TARGET NAME). They get its flags too.
function(spool_precompile name header)
  file(CONFIGURE OUTPUT ${name}.cpp CONTENT "")
  add_library(${name} OBJECT EXCLUDE_FROM_ALL ${CMAKE_CURRENT_BINARY_DIR}/${name}.cpp)
  set_target_properties(${name} PROPERTIES EXPORT_COMPILE_COMMANDS OFF)
  target_link_libraries(${name} PRIVATE spool::spool)
  target_compile_options(${name} PRIVATE ${ARGN})
  target_precompile_headers(${name} PRIVATE ${header})
endfunction()

function(spool_reuse_headers target name)
  target_compile_options(${target} PRIVATE $<TARGET_PROPERTY:${name},COMPILE_OPTIONS>)
  target_precompile_headers(${target} REUSE_FROM ${name})
endfunction()
