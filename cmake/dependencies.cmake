# Finds and links what the library is built with.

# A project that includes spool may have brought its own copies of these three.
if(NOT TARGET fmt::fmt)
  find_package(fmt 9 REQUIRED)
endif()
if(NOT TARGET nlohmann_json::nlohmann_json)
  find_package(nlohmann_json 3.9 REQUIRED)
endif()
if(NOT TARGET Eigen3::Eigen)
  find_package(Eigen3 REQUIRED NO_MODULE)
endif()

include(${CMAKE_CURRENT_LIST_DIR}/private_libraries.cmake)
spool_find_private_libraries(private_libraries missing)
if(missing)
  message(FATAL_ERROR "spool needs the development files of: ${missing}.\n"
    "See ${PROJECT_SOURCE_DIR}/docs/installing.md")
endif()

# OpenBLAS is loaded at run time, so only its header is needed here.
find_package(PkgConfig REQUIRED)
pkg_check_modules(spool_openblas REQUIRED openblas)
target_include_directories(spool SYSTEM PRIVATE ${spool_openblas_INCLUDE_DIRS})

# nlohmann-json and Eigen are all headers, so only the build needs them.
target_link_libraries(spool
  PUBLIC fmt::fmt
  PRIVATE $<BUILD_INTERFACE:nlohmann_json::nlohmann_json> ${private_libraries} ${CMAKE_DL_LIBS}
    $<BUILD_INTERFACE:Eigen3::Eigen>)
