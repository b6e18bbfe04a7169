# A libFuzzer program for each file reader. scripts/fuzz.sh builds and runs them.
cmake_minimum_required(VERSION 3.22)
project(spool_fuzz LANGUAGES CXX)

set(SPOOL_BUILD_DIR "" CACHE PATH "An ordinary static build of spool, for what the readers call")

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
add_compile_options(-O1 -gline-tables-only -fsanitize=fuzzer-no-link,address,undefined
  -fno-sanitize-recover=all)
add_compile_definitions(SPOOL_SANITIZED=1)
add_link_options(-fsanitize=fuzzer,address,undefined)
include_directories(${SPOOL_BUILD_DIR}/include)

# add_fuzzer(NAME SOURCE...): only these sources are compiled again with the sanitizers. The
# allocator is always among them, because its pools would hide errors.
add_library(fuzzed_core OBJECT ../../core/array.cpp ../../core/lod.cpp ../../core/system/memory.cpp
  ../../core/shape.cpp ../../io/detail/encoding.cpp ../../io/detail/input_file.cpp
  ../../io/detail/json_file.cpp)
function(add_fuzzer name)
  add_executable(fuzz_${name} ${name}.cpp ${ARGN})
  target_link_libraries(fuzz_${name} PRIVATE fuzzed_core ${SPOOL_BUILD_DIR}/libspool.a
    dw fmt hwy z)
endfunction()

file(GLOB csv_parts CONFIGURE_DEPENDS ../../io/csv/detail/*.cpp)
add_fuzzer(csv ../../io/csv/csv.cpp ${csv_parts})
add_fuzzer(idx ../../io/idx.cpp)
add_fuzzer(npy ../../io/npy.cpp)
add_fuzzer(safetensors ../../io/safetensors.cpp ../../io/detail/safetensors_header.cpp
  ../../io/detail/shard_index.cpp)
file(GLOB text_parts CONFIGURE_DEPENDS ../../models/text/detail/*.cpp)
add_fuzzer(tokenizer ../../models/text/tokenizer.cpp ../../models/detail/json_value.cpp ${text_parts})
target_link_libraries(fuzz_tokenizer PRIVATE pcre2-8 utf8proc)
file(GLOB wire_parts CONFIGURE_DEPENDS ../../onnx/detail/wire/*.cpp)
add_fuzzer(onnx ${wire_parts})
