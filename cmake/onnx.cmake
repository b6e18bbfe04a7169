# The optional component spool::onnx.

set(default OFF)
if(PROJECT_IS_TOP_LEVEL)
  set(default AUTO)
endif()
set(SPOOL_ONNX ${default} CACHE STRING "Build spool::onnx: ON, OFF, or AUTO for where protozero is")
if(NOT SPOOL_ONNX)
  return()
endif()
# protozero is all headers, so only the build needs it.
find_path(SPOOL_PROTOZERO_INCLUDE_DIR protozero/pbf_reader.hpp)
if(NOT SPOOL_PROTOZERO_INCLUDE_DIR AND SPOOL_ONNX STREQUAL AUTO)
  return()
elseif(NOT SPOOL_PROTOZERO_INCLUDE_DIR)
  message(FATAL_ERROR "spool::onnx needs the development files of: protozero.\n"
    "See ${PROJECT_SOURCE_DIR}/docs/installing.md")
endif()

spool_part(onnx_export COLD onnx/detail/export/*.cpp onnx/save.cpp)
spool_part(onnx_import COLD onnx/*.cpp EXCEPT "export/|onnx/save")
target_include_directories(spool_onnx_import SYSTEM PRIVATE ${SPOOL_PROTOZERO_INCLUDE_DIR})
spool_library(spool_onnx PARTS onnx_export onnx_import)
target_link_libraries(spool_onnx PUBLIC spool::spool)
# For a program that is built both with the component and without it.
target_compile_definitions(spool_onnx INTERFACE SPOOL_HAS_ONNX)
