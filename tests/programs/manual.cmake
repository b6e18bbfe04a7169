# manual_program(NAME PAGE): the page's cpp blocks, in order, are one program.
function(manual_program name page)
  set(page ${PROJECT_SOURCE_DIR}/${page})
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${page})
  file(READ ${page} text)
  set(code "")
  while(text MATCHES "```cpp\n([^`]*)```(.*)")
    string(APPEND code "${CMAKE_MATCH_1}")
    set(text "${CMAKE_MATCH_2}")
  endwhile()
  file(CONFIGURE OUTPUT manual_${name}.cpp CONTENT "@code@" @ONLY)

  subject(manual_${name} ${CMAKE_CURRENT_BINARY_DIR}/manual_${name}.cpp)
  set_target_properties(manual_${name} PROPERTIES EXPORT_COMPILE_COMMANDS OFF)
endfunction()

# manual_test(NAME PAGE EXPECTED_OUTPUT)
function(manual_test name page expected)
  manual_program(${name} ${page})
  output_test(manual/${name} 0 "${expected}" manual_${name})
endfunction()

if(SPOOL_SANITIZE)
  return()
endif()

# A result that is dropped, as if the call wrote in place, is flagged by the compiler.
file(CONFIGURE OUTPUT dropped.cpp CONTENT "#include <spool/spool.h>\nvoid f(spool::Tensor u) { put(u, {0}, 0); }\n")
add_test(NAME manual/dropped_result COMMAND ${CMAKE_CXX_COMPILER} -std=c++20 -fsyntax-only -I${SPOOL_INCLUDE_DIR} dropped.cpp)
set_tests_properties(manual/dropped_result PROPERTIES PASS_REGULAR_EXPRESSION "ignoring return value")

manual_test(readme README.md "^gradcheck passed")
manual_test(tutorial docs/tutorial.md "tensor..2\\., 4\\., 6\\..*tensor.1\\.5.*mean error 0\\.0[0-6]")
manual_test(profiling docs/profiling.md "Linear +[0-9.]+% +40 .*Adam .*in all")
manual_test(compiling docs/compiling.md "Matmul.tanh.*[0-9]+ replayed\n.8, 16, 2.\n$")
manual_test(data docs/data.md "^10 batches\n.400, 3, 32, 32.\n.400, 3, 32, 32.\n.200, 3, 32, 32.\n$")
manual_test(inference docs/inference.md "^3 classes; the threads agree: true\n$")
if(TARGET spool::models)
  manual_program(models docs/models.md)
  target_link_libraries(manual_models PRIVATE spool::models)
  output_test(manual/models 0 "^Once upon a time." manual_models ${CMAKE_CURRENT_SOURCE_DIR}/fixtures/models/gpt2)
endif()
if(TARGET spool::onnx)
  manual_test(onnx docs/onnx.md "^.5, 2. true\nloss [0-9.]+\n$")
  target_link_libraries(manual_onnx PRIVATE spool::onnx)
endif()
manual_program(devices docs/devices.md)  # it would take whichever device the machine has
manual_test(adding_an_op docs/adding-an-op.md "Hypot: gradcheck passed, to second.*Cube: gradcheck passed")

if(SPOOL_BUILD_EXAMPLES)
  add_test(NAME manual/op_reference COMMAND sh -c [["$0" reference | diff "$1" -]]
    $<TARGET_FILE:gradient_lab> ${PROJECT_SOURCE_DIR}/docs/ops.md)
endif()
