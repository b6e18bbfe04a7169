# How the library is built inside another project. Nothing here reaches that project's targets.

option(SPOOL_ALWAYS_OPTIMIZE "Optimize spool in every build type, and where there is none" ON)
if(SPOOL_ALWAYS_OPTIMIZE)
  target_compile_options(spool PRIVATE -O2 -ftree-vectorize)
  target_compile_definitions(spool PRIVATE NDEBUG)
endif()

# The other project's flags arrive here too. Its warnings are meant for its own code, and
# -ffast-math would remove the kernels' care for NaN and for the order of sums.
target_compile_options(spool PRIVATE -w -fno-fast-math)
set_target_properties(spool PROPERTIES CXX_SCAN_FOR_MODULES OFF)

# It is built once and not edited, which suits a few large units.
if(NOT DEFINED CMAKE_UNITY_BUILD)
  set_target_properties(spool PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 16)
endif()

foreach(component spool_mpi spool_models spool_onnx)
  if(TARGET ${component})
    target_compile_options(${component} PRIVATE -w -fno-fast-math $<$<BOOL:${SPOOL_ALWAYS_OPTIMIZE}>:-O2>)
    set_target_properties(${component} PROPERTIES CXX_SCAN_FOR_MODULES OFF)
  endif()
endforeach()
