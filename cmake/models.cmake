# The optional component spool::models.

set(default OFF)
if(PROJECT_IS_TOP_LEVEL)
  set(default AUTO)
endif()
set(SPOOL_MODELS ${default} CACHE STRING "Build spool::models: ON, OFF, or AUTO for where its libraries are")
if(NOT SPOOL_MODELS)
  return()
endif()
include(${CMAKE_CURRENT_LIST_DIR}/models_libraries.cmake)
spool_find_models_libraries(models_libraries missing)
if(missing AND SPOOL_MODELS STREQUAL AUTO)
  return()
elseif(missing)
  message(FATAL_ERROR "spool::models needs the development files of: ${missing}.\n"
    "See ${PROJECT_SOURCE_DIR}/docs/installing.md")
endif()

spool_part(models_code COLD models/*.cpp)
target_link_libraries(spool_models_code PRIVATE ${models_libraries})
spool_library(spool_models PARTS models_code)
target_link_libraries(spool_models PUBLIC spool::spool PRIVATE ${models_libraries})
