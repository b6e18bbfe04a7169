# spool inside another program, and on machines that are set up in unusual ways.
if(SPOOL_SANITIZE)
  return()
endif()

find_package(OpenMP COMPONENTS CXX)
if(NOT OpenMP_FOUND)
  add_test(NAME host/needs_openmp COMMAND ${needs} OpenMP false)
  set_tests_properties(host/needs_openmp PROPERTIES SKIP_RETURN_CODE 77)
  return()
endif()

add_executable(host_subject programs/host_subject.cpp)
target_link_libraries(host_subject PRIVATE spool::spool OpenMP::OpenMP_CXX ${CMAKE_DL_LIBS})
add_library(host_plugin MODULE programs/host_plugin.cpp)
target_link_libraries(host_plugin PRIVATE spool::spool)
# It stands for the builds of OpenBLAS that spool must not call.
add_library(host_blas SHARED programs/host_blas.cpp)
set_target_properties(host_blas PROPERTIES OUTPUT_NAME openblas SOVERSION 0 LIBRARY_OUTPUT_DIRECTORY other_blas)
foreach(target host_subject host_plugin host_blas)
  target_compile_options(${target} PRIVATE -O0)
endforeach()

foreach(case memory_limit list plugins unload openmp serial_blas openmp_blas threads access_list mounted_file)
  add_test(NAME host/${case} COMMAND bash ${CMAKE_CURRENT_LIST_DIR}/host.sh ${case}
    $<TARGET_FILE:host_subject> $<TARGET_FILE:host_plugin> $<TARGET_FILE_DIR:host_blas>)
  set_tests_properties(host/${case} PROPERTIES TIMEOUT 120 SKIP_RETURN_CODE 77)
endforeach()
