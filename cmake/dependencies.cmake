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

string(COMPARE EQUAL "${CMAKE_SYSTEM_NAME}" Linux is_linux)
option(SPOOL_LINUX "Use Linux's own system calls, and not only those of POSIX" ${is_linux})
option(SPOOL_LIBDW "Name the lines of a program in messages, if libdw is found" ON)
option(SPOOL_MACHINE_CODE "Have compile() make machine code for fused arithmetic on x86-64" ON)
find_package(PkgConfig REQUIRED)
set(has_libdw FALSE)
if(SPOOL_LINUX AND SPOOL_LIBDW)
  pkg_check_modules(spool_libdw QUIET libdw)
  string(COMPARE EQUAL "${spool_libdw_FOUND}" 1 has_libdw)
endif()

include(${CMAKE_CURRENT_LIST_DIR}/private_libraries.cmake)
spool_find_private_libraries(private_libraries missing ${has_libdw})
if(missing)
  message(FATAL_ERROR "spool needs the development files of: ${missing}.\n"
    "See ${PROJECT_SOURCE_DIR}/docs/installing.md")
endif()

add_library(spool_settings INTERFACE)

# OpenBLAS is loaded at run time, so only its header is needed here.
pkg_check_modules(spool_openblas REQUIRED openblas)
target_include_directories(spool_settings SYSTEM INTERFACE ${spool_openblas_INCLUDE_DIRS})

# nlohmann-json and Eigen are all headers, so only the build needs them.
target_link_libraries(spool_settings INTERFACE
  fmt::fmt nlohmann_json::nlohmann_json Eigen3::Eigen ${private_libraries})
target_compile_definitions(spool_settings INTERFACE
  SPOOL_LINUX=$<BOOL:${SPOOL_LINUX}> SPOOL_WITH_LIBDW=$<BOOL:${has_libdw}>
  SPOOL_MACHINE_CODE=$<BOOL:${SPOOL_MACHINE_CODE}>)
