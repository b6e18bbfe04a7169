find_package(Catch2 REQUIRED)

set(SPOOL_TESTS "." CACHE STRING "Build only the test files whose paths match this expression")

file(GLOB_RECURSE sources CONFIGURE_DEPENDS *_test.cpp)
list(FILTER sources INCLUDE REGEX "${SPOOL_TESTS}")
list(FILTER sources EXCLUDE REGEX "/nn/mpi/[^/]*$")  # they are for programs/mpi.cmake

foreach(component models onnx)
  if(NOT TARGET spool::${component})
    list(FILTER sources EXCLUDE REGEX "/tests/${component}/[^/]*$")
  endif()
endforeach()

file(GLOB support CONFIGURE_DEPENDS support/*.cpp)
add_library(spool_test_support OBJECT ${support})
target_include_directories(spool_test_support PUBLIC ${CMAKE_CURRENT_SOURCE_DIR})
target_link_libraries(spool_test_support PUBLIC
  spool::spool Catch2::Catch2WithMain Eigen3::Eigen ZLIB::ZLIB nlohmann_json::nlohmann_json)
target_compile_definitions(spool_test_support PUBLIC
  SPOOL_TESTS_DIR="${CMAKE_CURRENT_SOURCE_DIR}" SPOOL_SANITIZED=$<BOOL:${sanitizers}>)
# The time goes into the library, so optimizing the tests would only slow the build. The line
# tables are for the tests of call sites.
target_compile_options(spool_test_support PUBLIC -O0 -g1)
set_source_files_properties(support/testing.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)

add_executable(spool_tests ${sources})
target_link_libraries(spool_tests PRIVATE spool_test_support
  $<TARGET_NAME_IF_EXISTS:spool::models> $<TARGET_NAME_IF_EXISTS:spool::onnx>)
target_precompile_headers(spool_tests PRIVATE support/testing.h)

# One CTest entry for each file, such as core/shape.
foreach(source ${sources})
  cmake_path(GET source STEM stem)
  cmake_path(RELATIVE_PATH source OUTPUT_VARIABLE name)
  string(REPLACE _test.cpp "" name ${name})
  add_test(NAME ${name} COMMAND spool_tests --filenames-as-tags "[#${stem}]~[.]" --warn NoAssertions)
  # Some tests ask for more memory than there is, and expect an error.
  set_tests_properties(${name} PROPERTIES ENVIRONMENT ASAN_OPTIONS=allocator_may_return_null=1)
endforeach()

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
