find_package(Catch2 REQUIRED)

set(SPOOL_TESTS "." CACHE STRING "Build only the test files whose paths match this expression")

file(GLOB_RECURSE sources CONFIGURE_DEPENDS *_test.cpp)
list(FILTER sources INCLUDE REGEX "${SPOOL_TESTS}")
list(FILTER sources EXCLUDE REGEX "/nn/mpi/[^/]*$")  # they are for programs/mpi.cmake
list(FILTER sources EXCLUDE REGEX c_programs_test)

if(NOT SPOOL_DRIVERS)
  list(FILTER sources EXCLUDE REGEX "/core/kernels/gpu/")
endif()
foreach(component models onnx)
  if(NOT TARGET spool::${component})
    list(FILTER sources EXCLUDE REGEX "/tests/${component}/[^/]*$")
  endif()
endforeach()

file(GLOB support CONFIGURE_DEPENDS support/*.cpp)
add_library(spool_test_support OBJECT ${support})
target_include_directories(spool_test_support PUBLIC ${CMAKE_CURRENT_SOURCE_DIR})
target_link_libraries(spool_test_support PUBLIC
  spool::spool Eigen3::Eigen ZLIB::ZLIB nlohmann_json::nlohmann_json)
target_compile_definitions(spool_test_support PUBLIC
  CATCH_CONFIG_FAST_COMPILE SPOOL_TESTS_DIR="${CMAKE_CURRENT_SOURCE_DIR}" SPOOL_SANITIZED=$<BOOL:${sanitizers}>
  SPOOL_LINUX=$<BOOL:${SPOOL_LINUX}> SPOOL_WITH_LIBDW=$<BOOL:${has_libdw}>)
if(SPOOL_LIBCXX)
  # The compiled Catch2 is for the system's own standard library. Version 2 is all headers.
  file(CONFIGURE OUTPUT main.cpp CONTENT "#define CATCH_CONFIG_MAIN\n#include <catch2/catch.hpp>\n")
  add_library(catch_main OBJECT ${CMAKE_CURRENT_BINARY_DIR}/main.cpp)
  target_compile_options(catch_main PRIVATE -O0 -fno-sanitize=all)
  target_link_libraries(catch_main PUBLIC Catch2::Catch2 INTERFACE $<TARGET_OBJECTS:catch_main>)
  target_link_libraries(spool_test_support PUBLIC catch_main)
  target_compile_options(spool_test_support PUBLIC -fexperimental-library)  # for std::jthread
else()
  target_link_libraries(spool_test_support PUBLIC Catch2::Catch2WithMain)
endif()
# The time goes into the library, so optimizing the tests would only slow the build. The line
# tables are for the tests of call sites. Many calls are made for their errors alone.
target_compile_options(spool_test_support PUBLIC -O0 -g1 -Wno-unused-result
  $<$<AND:$<CXX_COMPILER_ID:GNU>,$<CONFIG:Release>>:--param=ggc-min-heapsize=700000>)
set_source_files_properties(support/testing.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)

add_executable(spool_tests ${sources})
target_link_libraries(spool_tests PRIVATE spool_test_support
  $<TARGET_NAME_IF_EXISTS:spool::models> $<TARGET_NAME_IF_EXISTS:spool::onnx>)
target_precompile_headers(spool_tests PRIVATE support/testing.h)

# For scripts/check-c.sh.
add_executable(c_programs EXCLUDE_FROM_ALL transforms/c_programs_test.cpp)
target_link_libraries(c_programs PRIVATE spool_test_support)

# What the tests with the label "library" need. The others run whole programs.
add_custom_target(library_tests)
add_dependencies(library_tests spool_tests)

# Put before a command, with the name of a program or a path that the command needs.
set(needs sh ${CMAKE_CURRENT_SOURCE_DIR}/programs/needs.sh)
set(needs_of_node_test ${needs} /usr/share/libonnx-testdata)

# catch_test(NAME TAGS [LAUNCHER]...)
function(catch_test name tags)
  add_test(NAME ${name}
    COMMAND ${ARGN} $<TARGET_FILE:spool_tests> --filenames-as-tags ${tags} --warn NoAssertions)
  # Some tests ask for more memory than there is, and expect an error.
  set_tests_properties(${name} PROPERTIES ENVIRONMENT ASAN_OPTIONS=allocator_may_return_null=1
    LABELS library SKIP_RETURN_CODE 77 FAIL_REGULAR_EXPRESSION "No tests ran")
endfunction()

# One CTest entry for each file, such as core/values. scripts/check-onnx.sh runs the one left out.
list(FILTER sources EXCLUDE REGEX model_recorded_test)
foreach(source ${sources})
  cmake_path(GET source STEM stem)
  cmake_path(RELATIVE_PATH source OUTPUT_VARIABLE name)
  string(REPLACE _test.cpp "" name ${name})
  catch_test(${name} "[#${stem}]~[.]" ${needs_of_${stem}})
endforeach()

# subject(NAME SOURCE [LIBRARY]...): a small program for a test to run.
spool_precompile(subject_headers <spool/spool.h> -O0)
function(subject name source)
  add_executable(${name} ${source})
  target_link_libraries(${name} PRIVATE spool::spool ${ARGN})
  spool_reuse_headers(${name} subject_headers)
endfunction()

# output_test(NAME STATUS EXPECTED_OUTPUT PROGRAM [ARGUMENT]...): it must print no warning.
function(output_test name status expected program)
  if(TARGET ${program})
    set(program $<TARGET_FILE:${program}>)
  endif()
  add_test(NAME ${name} COMMAND sh ${CMAKE_CURRENT_SOURCE_DIR}/programs/expect_status.sh ${status} ${program} ${ARGN})
  set_tests_properties(${name} PROPERTIES PASS_REGULAR_EXPRESSION "${expected}"
    FAIL_REGULAR_EXPRESSION "Wrong exit status|spool: warning|Sanitizer|runtime error")
endfunction()

# Tests of whole programs: the examples, the installed package, and what must not compile.
file(GLOB scripts CONFIGURE_DEPENDS programs/*.cmake)
foreach(script ${scripts})
  include(${script})
endforeach()

option(SPOOL_BUILD_FUZZERS "Build the fuzzers, which need Clang, spool::models and spool::onnx" OFF)
if(SPOOL_BUILD_FUZZERS)
  add_subdirectory(fuzz)
endif()
