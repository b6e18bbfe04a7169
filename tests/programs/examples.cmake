if(NOT SPOOL_BUILD_EXAMPLES)
  return()
endif()

# example_test(NAME EXPECTED_OUTPUT PROGRAM [ARGUMENT]...)
function(example_test name expected)
  add_test(NAME examples/${name} COMMAND ${ARGN})
  set_tests_properties(examples/${name} PROPERTIES
    PASS_REGULAR_EXPRESSION "${expected}" FAIL_REGULAR_EXPRESSION "Sanitizer|runtime error")
endfunction()

example_test(broadcasting "dx += tensor\\(\\[ 3\\.,  0\\., 12\\.\\]\\).*align_axis\\(b, a, 0\\)" broadcasting)
example_test(spiral "test accuracy (9[7-9]|100)\\.[0-9]%\n$" spiral --epochs 3)
example_test(help "usage: fashion_mlp.*--epochs" fashion_mlp --help)
example_test(bad_option "--epochs takes a whole number" fashion_mlp --epochs many)
example_test(missing_data "apt-get install dataset-fashion-mnist" fashion_mlp --data nowhere)
if(CMAKE_BUILD_TYPE STREQUAL Release)
  example_test(fashion_mlp "kernels, OpenBLAS on .*test accuracy 8[2-9]\\.[0-9]%\n$" fashion_mlp --epochs 1)
endif()
