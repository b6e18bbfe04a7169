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

file(GLOB_RECURSE onnx_sources CONFIGURE_DEPENDS onnx/*.cpp)
add_library(spool_onnx ${onnx_sources})
add_library(spool::onnx ALIAS spool_onnx)
set_target_properties(spool_onnx PROPERTIES EXPORT_NAME onnx POSITION_INDEPENDENT_CODE ON
  VERSION ${PROJECT_VERSION} SOVERSION ${PROJECT_VERSION_MAJOR}.${PROJECT_VERSION_MINOR}
  INSTALL_RPATH "$ORIGIN;${CMAKE_INSTALL_RPATH}")
target_link_libraries(spool_onnx PUBLIC spool::spool)
target_include_directories(spool_onnx SYSTEM PRIVATE ${SPOOL_PROTOZERO_INCLUDE_DIR})
target_compile_options(spool_onnx PRIVATE $<$<CONFIG:Release>:-O2>)
# For a program that is built both with the component and without it.
target_compile_definitions(spool_onnx INTERFACE SPOOL_HAS_ONNX)
