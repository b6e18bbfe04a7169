# The library spool::spool, and a smaller one for a first run on this machine.

spool_part(core WARM core/*.cpp EXCEPT "kernels/(cpu/|gpu/|built_in)")
spool_part(cpu HOT core/kernels/cpu/*.cpp EXCEPT vector_kernels)
spool_part(tape WARM autograd/*.cpp transforms/*.cpp EXCEPT "/c/")
spool_part(ops WARM ops/*.cpp)
spool_part(nn WARM nn/layers/*.cpp nn/optim/*.cpp nn/data/*.cpp nn/module_calls.cpp nn/sequential.cpp
  io/csv/*.cpp)
spool_part(tools COLD nn/*.cpp debug/*.cpp io/*.cpp train/*.cpp transforms/detail/c/*.cpp
  EXCEPT "layers/|optim/|data/|module_calls|sequential|csv/|mpi/")
set(common_parts core cpu tape ops nn tools)

# The C that saved headers take their functions from, as one string.
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS transforms/detail/c/runtime.txt)
file(READ transforms/detail/c/runtime.txt runtime)
file(CONFIGURE OUTPUT ${SPOOL_INCLUDE_DIR}/spool_c_runtime.inc CONTENT [[R"c(@runtime@)c"]] @ONLY)

# The gdb printer needs the layout of a Tensor. In a library that has no other debug information, that
# is kept small, and names no local folder.
set(describing -g $<IF:$<CXX_COMPILER_ID:GNU>,-femit-class-debug-always,-fstandalone-debug>)
set(sparing -gz -ffile-prefix-map=${PROJECT_SOURCE_DIR}=. -ffile-prefix-map=${PROJECT_BINARY_DIR}=.)
set_source_files_properties(autograd/tensor_impl.cpp PROPERTIES SKIP_PRECOMPILE_HEADERS ON
  COMPILE_OPTIONS "${describing};$<$<NOT:$<CONFIG:Debug,RelWithDebInfo>>:${sparing}>")

# The vector kernels, once for each instruction set.
set(instruction_sets baseline)
set(highway_targets HWY_STATIC_TARGET)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64|amd64")
  list(PREPEND instruction_sets avx512 avx2)
  list(PREPEND highway_targets HWY_AVX3 HWY_AVX2)
endif()
foreach(name target IN ZIP_LISTS instruction_sets highway_targets)
  set(heat HOT)
  if(name STREQUAL baseline AND avx2 IN_LIST instruction_sets)
    set(heat WARM)  # it has no vectors there
  endif()
  spool_part(${name} ${heat} core/kernels/cpu/vector_kernels.cpp)
  target_compile_definitions(spool_${name} PRIVATE SPOOL_KERNELS=${name} SPOOL_TARGET=${target})
endforeach()

# library_with(TARGET INSTRUCTION_SETS DRIVERS [STATIC])
function(library_with target sets drivers)
  spool_part(list_of_${target} COLD core/kernels/built_in.cpp)
  list(JOIN sets , names)
  list(TRANSFORM drivers PREPEND SPOOL_WITH_)
  target_compile_definitions(spool_list_of_${target} PRIVATE SPOOL_INSTRUCTION_SETS=${names} ${drivers})
  if(drivers)
    set(gpu gpu)
  endif()
  spool_library(${target} ${ARGN} PARTS ${common_parts} ${sets} ${gpu} list_of_${target})
  target_link_libraries(${target} PUBLIC fmt::fmt PRIVATE ${private_libraries} ${CMAKE_DL_LIBS})
endfunction()

if(NOT PROJECT_IS_TOP_LEVEL)
  library_with(spool "${instruction_sets}" "${SPOOL_DRIVERS}")
  return()
endif()

set(best baseline)
if(avx2 IN_LIST instruction_sets AND NOT CMAKE_CROSSCOMPILING)
  include(CheckSourceRuns)
  check_source_runs(CXX "int main() { return !__builtin_cpu_supports(\"avx2\"); }" SPOOL_RUNS_AVX2)
  check_source_runs(CXX "int main() { return !__builtin_cpu_supports(\"avx512bw\"); }" SPOOL_RUNS_AVX512)
  if(SPOOL_RUNS_AVX512)
    set(best avx512)
  elseif(SPOOL_RUNS_AVX2)
    set(best avx2)
  endif()
endif()
if(SPOOL_SANITIZE)
  set(instruction_sets ${best})  # each takes minutes there
endif()
library_with(spool "${instruction_sets}" "${SPOOL_DRIVERS}")

# spool::here has only this processor's instruction set, and no GPU. It is never installed.
library_with(spool_here ${best} "" STATIC EXCLUDE_FROM_ALL)
