# How all the code of the libraries is compiled. Nothing here reaches a program that uses them.

target_compile_features(spool_settings INTERFACE cxx_std_20)
target_include_directories(spool_settings INTERFACE ${SPOOL_INCLUDE_DIR})
# A product and a sum fuse only where the code says so, which gives a shortcut the bits of the long way.
target_compile_options(spool_settings INTERFACE -fno-semantic-interposition -ffp-contract=off)
target_compile_definitions(spool_settings INTERFACE
  SPOOL_SANITIZED=$<BOOL:${sanitizers}>
  # Every target costs build time and size, and the ones left out would gain little.
  "HWY_DISABLED_TARGETS=(~(HWY_AVX3|HWY_AVX2|HWY_NEON|HWY_EMU128|HWY_SCALAR))")

# Every aarch64 processor has NEON, so there is nothing to choose at run time. Highway's way of
# choosing would compile the kernels for AES as well, and this is its switch for that.
if(CMAKE_SYSTEM_PROCESSOR MATCHES "aarch64|arm64")
  target_compile_definitions(spool_settings INTERFACE TOOLCHAIN_MISS_SYS_AUXV_H)
endif()

set(is_optimized $<CONFIG:Release>)
set(in_units ${CMAKE_UNITY_BUILD})
if(NOT PROJECT_IS_TOP_LEVEL)
  option(SPOOL_ALWAYS_OPTIMIZE "Optimize spool in every build type, and where there is none" ON)
  if(SPOOL_ALWAYS_OPTIMIZE)
    set(is_optimized 1)
    target_compile_definitions(spool_settings INTERFACE NDEBUG)
  endif()
  # The other project's flags arrive here too. Its warnings are meant for its own code, and
  # -ffast-math would remove the kernels' care for NaN and for the order of sums.
  target_compile_options(spool_settings INTERFACE -w -fno-fast-math)
  # It is built once and not edited, which suits a few large units.
  if(NOT DEFINED CMAKE_UNITY_BUILD)
    set(in_units ON)
  endif()
endif()

# How hard a part is optimized. A HOT one has loops over elements. They are written in vectors already,
# so -O3 would only add build time and size. A WARM one runs for each op, and is mostly calls and tests.
# The rest is COLD. Those two do without GCC's passes for loops, which take a third of its time.
set(flags_HOT -O2 -ftree-vectorize -falign-loops=32)
set(flags_WARM -O2)
set(flags_COLD -Os)
if(CMAKE_CXX_COMPILER_ID STREQUAL GNU)
  set(needless -fno-code-hoisting -fno-gcse -fno-ipa-modref -fno-expensive-optimizations
    -fno-schedule-insns2 -fno-devirtualize-speculatively -fno-reorder-blocks-and-partition
    -fno-tree-pta -fno-tree-pre -fno-tree-vrp -fno-tree-vectorize -fno-tree-loop-optimize
    -fno-rerun-cse-after-loop -fno-move-loop-invariants -fno-forward-propagate -fno-dse
    -fno-align-jumps -fno-align-loops)
  # A unique symbol would keep a plug-in from being unloaded.
  target_compile_options(spool_settings INTERFACE $<$<CONFIG:Release>:-fno-gnu-unique>)
  set(quicker -fno-ipa-icf --param=ggc-min-heapsize=700000)
  list(APPEND flags_HOT ${quicker})
  list(APPEND flags_WARM ${quicker} ${needless})
  list(APPEND flags_COLD ${quicker} ${needless})
endif()

# The builds for debugging check the format strings, which takes fmt a second in each part.
if(fmt_VERSION VERSION_LESS 11 AND fmt_VERSION)
  target_compile_definitions(spool_settings INTERFACE $<${is_optimized}:FMT_CONSTEVAL=>)
endif()

# The common headers, read once for the WARM parts. GCC takes its way of optimizing from them too,
# so the others cannot share them.
if(in_units)
  file(CONFIGURE OUTPUT common_headers.cpp CONTENT "")
  add_library(spool_common_headers OBJECT EXCLUDE_FROM_ALL ${PROJECT_BINARY_DIR}/common_headers.cpp)
  set_target_properties(spool_common_headers PROPERTIES POSITION_INDEPENDENT_CODE ON
    CXX_SCAN_FOR_MODULES OFF EXPORT_COMPILE_COMMANDS OFF)
  target_link_libraries(spool_common_headers PRIVATE spool_settings)
  target_compile_options(spool_common_headers PRIVATE "$<${is_optimized}:${flags_WARM}>")
  target_precompile_headers(spool_common_headers PRIVATE <algorithm> <cmath> <filesystem> <functional>
    <map> <mutex> <set> <fmt/ranges.h> <spool/core/kernels/launch.h>)
endif()

# spool_part(NAME HOT|WARM|COLD PATTERN... [EXCEPT REGEX]): an object library, which a unity build
# compiles as one unit.
function(spool_part name heat)
  cmake_parse_arguments(PARSE_ARGV 2 part "" EXCEPT "")
  list(TRANSFORM part_UNPARSED_ARGUMENTS PREPEND ${PROJECT_SOURCE_DIR}/ OUTPUT_VARIABLE patterns)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS RELATIVE ${PROJECT_SOURCE_DIR} ${patterns})
  if(part_EXCEPT)
    list(FILTER sources EXCLUDE REGEX ${part_EXCEPT})
  endif()
  add_library(spool_${name} OBJECT EXCLUDE_FROM_ALL ${sources})
  set_target_properties(spool_${name} PROPERTIES POSITION_INDEPENDENT_CODE ON
    CXX_SCAN_FOR_MODULES OFF UNITY_BUILD "${in_units}" UNITY_BUILD_BATCH_SIZE 0)
  target_link_libraries(spool_${name} PRIVATE spool_settings)
  if(in_units AND heat STREQUAL WARM)
    target_precompile_headers(spool_${name} REUSE_FROM spool_common_headers)
  endif()
  target_compile_options(spool_${name} PRIVATE "$<${is_optimized}:${flags_${heat}}>")
endfunction()

# spool_library(TARGET [STATIC] PARTS NAME...): spool_x is known to programs as spool::x.
function(spool_library target)
  cmake_parse_arguments(PARSE_ARGV 1 library "" "" PARTS)
  list(TRANSFORM library_PARTS REPLACE .+ "$<TARGET_OBJECTS:spool_\\0>" OUTPUT_VARIABLE objects)
  add_library(${target} ${library_UNPARSED_ARGUMENTS} ${objects})
  string(REPLACE spool_ "" name ${target})
  add_library(spool::${name} ALIAS ${target})
  # Programs compile the layout of a Tensor into their own code, and a minor release may change it.
  set_target_properties(${target} PROPERTIES EXPORT_NAME ${name} LINKER_LANGUAGE CXX
    VERSION ${PROJECT_VERSION} SOVERSION ${PROJECT_VERSION_MAJOR}.${PROJECT_VERSION_MINOR}
    INSTALL_RPATH "$ORIGIN;${CMAKE_INSTALL_RPATH}")
  target_compile_features(${target} PUBLIC cxx_std_20)
  target_include_directories(${target} PUBLIC $<BUILD_INTERFACE:${SPOOL_INCLUDE_DIR}>)
endfunction()
