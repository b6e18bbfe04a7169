# The tests that are tagged with a program's name need that program.
foreach(tool chromium dot)
  catch_test(debug/${tool} [${tool}] ${needs} ${tool})
endforeach()

find_program(GDB gdb)
if(GDB AND NOT SPOOL_SANITIZE)
  add_executable(gdb_subject programs/gdb_subject.cpp)
  target_link_libraries(gdb_subject PRIVATE spool::spool)
  target_compile_options(gdb_subject PRIVATE -O0 -g)
  string(JOIN ".*" expected
    "leaf = Tensor..3, 4., float32, {0, 1, 2, 3, 4, 5, 6, 7, ...}, requires_grad"
    "result = Tensor..4, 3., float32, {0, 4, 8, 1, 5, 9, 2, 6, ...}, op=Permute"
    "labels = Tensor..3., int64, {0, 1, 2}"
    "nothing = Tensor.undefined")
  output_test(debug/gdb 0 "${expected}" ${GDB} -batch -nx -iex "set debuginfod enabled off"
    -x ${PROJECT_SOURCE_DIR}/debug/gdb/spool_printers.py
    -ex run -ex "frame function main" -ex "info locals" $<TARGET_FILE:gdb_subject>)
elseif(NOT GDB)
  add_test(NAME debug/gdb COMMAND ${needs} gdb false)
  set_tests_properties(debug/gdb PROPERTIES SKIP_RETURN_CODE 77)
endif()
