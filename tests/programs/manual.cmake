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

  add_executable(manual_${name} ${CMAKE_CURRENT_BINARY_DIR}/manual_${name}.cpp)
  target_link_libraries(manual_${name} PRIVATE spool::spool)
  target_compile_options(manual_${name} PRIVATE -O0)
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

manual_test(readme README.md "^gradcheck passed")
manual_test(tutorial docs/tutorial.md "tensor..2\\., 4\\., 6\\..*mean error 0\\.0[0-6]")
manual_test(profiling docs/profiling.md "Linear +[0-9.]+% +40 .*Adam .*in all")
manual_test(compiling docs/compiling.md "Matmul.tanh.*[0-9]+ replayed\n.8, 16, 2.\n$")
manual_test(data docs/data.md "^10 batches\n.400, 3, 32, 32.\n.400, 3, 32, 32.\n.200, 3, 32, 32.\n$")
manual_test(inference docs/inference.md "^3 classes; the threads agree: true\n$")
manual_program(devices docs/devices.md)  # it would take whichever device the machine has
manual_test(adding_an_op docs/adding-an-op.md "Hypot: gradcheck passed, to second.*Cube: gradcheck passed")

if(SPOOL_BUILD_EXAMPLES)
  add_test(NAME manual/op_reference COMMAND sh -c [["$0" reference | diff "$1" -]]
    $<TARGET_FILE:gradient_lab> ${PROJECT_SOURCE_DIR}/docs/ops.md)
endif()
