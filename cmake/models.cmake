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

file(GLOB_RECURSE models_sources CONFIGURE_DEPENDS models/*.cpp)
add_library(spool_models ${models_sources})
add_library(spool::models ALIAS spool_models)
set_target_properties(spool_models PROPERTIES EXPORT_NAME models POSITION_INDEPENDENT_CODE ON
  VERSION ${PROJECT_VERSION} SOVERSION ${PROJECT_VERSION_MAJOR}.${PROJECT_VERSION_MINOR}
  INSTALL_RPATH "$ORIGIN;${CMAKE_INSTALL_RPATH}")
target_link_libraries(spool_models PUBLIC spool::spool
  PRIVATE ${models_libraries} $<BUILD_INTERFACE:nlohmann_json::nlohmann_json>)
target_compile_options(spool_models PRIVATE $<$<CONFIG:Release>:-O2>)
