find_program(GDB gdb)
if(GDB AND NOT SPOOL_SANITIZE)
  add_executable(gdb_subject programs/gdb_subject.cpp)
  target_link_libraries(gdb_subject PRIVATE spool::spool)
  target_compile_options(gdb_subject PRIVATE -O0 -g)
  add_test(NAME debug/gdb COMMAND ${GDB} -batch -nx -iex "set debuginfod enabled off"
    -x ${PROJECT_SOURCE_DIR}/debug/gdb/spool_printers.py
    -ex run -ex "frame function main" -ex "info locals" $<TARGET_FILE:gdb_subject>)
  string(JOIN ".*" expected
    "leaf = Tensor..3, 4., float32, {0, 1, 2, 3, 4, 5, 6, 7, ...}, requires_grad"
    "result = Tensor..4, 3., float32, {0, 4, 8, 1, 5, 9, 2, 6, ...}, op=Permute"
    "labels = Tensor..3., int64, {0, 1, 2}"
    "nothing = Tensor.undefined")
  set_tests_properties(debug/gdb PROPERTIES PASS_REGULAR_EXPRESSION "${expected}")
endif()
