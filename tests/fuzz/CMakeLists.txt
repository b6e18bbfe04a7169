# A libFuzzer program for each file reader. Here each reads its seeds, and scripts/fuzz.sh goes on
# from those.
set(library_of_tokenizer spool::models)
set(library_of_onnx spool::onnx)

file(GLOB readers CONFIGURE_DEPENDS *.cpp)
foreach(source ${readers})
  cmake_path(GET source STEM name)
  add_executable(fuzz_${name} ${source})
  # libFuzzer itself is built on the system's standard library.
  target_link_libraries(fuzz_${name} PRIVATE spool::spool ${library_of_${name}} -l:libstdc++.so.6)
  target_link_options(fuzz_${name} PRIVATE -fsanitize=fuzzer)
  file(GLOB seeds seeds/${name}/*)
  add_test(NAME fuzz/${name} COMMAND fuzz_${name} ${seeds})
endforeach()
