# The installed package. Its files name each other by relative paths, so it can be moved.

include(CMakePackageConfigHelpers)
include(GNUInstallDirs)

get_target_property(library_type spool TYPE)
string(COMPARE EQUAL ${library_type} STATIC_LIBRARY is_static)

install(TARGETS spool EXPORT spool INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})

# The kernels, the graph and the detail folders are the library's own.
install(FILES spool.h train.h ${SPOOL_INCLUDE_DIR}/spool/version.h
  DESTINATION ${CMAKE_INSTALL_INCLUDEDIR}/spool)
install(DIRECTORY ${SPOOL_FOLDERS} DESTINATION ${CMAKE_INSTALL_INCLUDEDIR}/spool
  FILES_MATCHING PATTERN *.h PATTERN kernels EXCLUDE PATTERN graph EXCLUDE PATTERN detail EXCLUDE
  PATTERN gdb EXCLUDE PATTERN viewer EXCLUDE PATTERN mpi EXCLUDE)
install(FILES debug/gdb/spool_printers.py DESTINATION ${CMAKE_INSTALL_DATADIR}/spool)
install(FILES starter/CMakeLists.txt starter/README.md starter/train.cpp
  DESTINATION ${CMAKE_INSTALL_DATADIR}/spool/starter)

# fmt's symbols carry its major version, so a program needs the one that spool was built with.
find_package(fmt 9 REQUIRED)
set(fmt_major ${fmt_VERSION_MAJOR})
math(EXPR next_fmt_major "${fmt_major} + 1")

# For find_package.
set(package_dir ${CMAKE_INSTALL_LIBDIR}/cmake/spool)
install(EXPORT spool NAMESPACE spool:: FILE targets.cmake DESTINATION ${package_dir})
set(has_mpi FALSE)
if(TARGET spool_mpi)
  set(has_mpi TRUE)
endif()
set(has_models FALSE)
if(TARGET spool_models)
  set(has_models TRUE)
endif()
set(has_onnx FALSE)
if(TARGET spool_onnx)
  set(has_onnx TRUE)
endif()
configure_file(cmake/spool-config.cmake.in package/spool-config.cmake @ONLY)
write_basic_package_version_file(package/spool-config-version.cmake COMPATIBILITY AnyNewerVersion)
install(FILES cmake/private_libraries.cmake ${PROJECT_BINARY_DIR}/package/spool-config.cmake
  ${PROJECT_BINARY_DIR}/package/spool-config-version.cmake DESTINATION ${package_dir})

if(has_mpi)
  install(TARGETS spool_mpi EXPORT spool_mpi)
  install(EXPORT spool_mpi NAMESPACE spool:: FILE mpi.cmake DESTINATION ${package_dir})
  install(FILES mpi.h DESTINATION ${CMAKE_INSTALL_INCLUDEDIR}/spool)
  install(DIRECTORY nn/mpi DESTINATION ${CMAKE_INSTALL_INCLUDEDIR}/spool/nn
    FILES_MATCHING PATTERN *.h PATTERN detail EXCLUDE)
  install(FILES train/mpi/run_on_ranks.h DESTINATION ${CMAKE_INSTALL_INCLUDEDIR}/spool/train/mpi)
endif()

if(has_models)
  install(TARGETS spool_models EXPORT spool_models)
  install(EXPORT spool_models NAMESPACE spool:: FILE models.cmake DESTINATION ${package_dir})
  install(FILES cmake/models_libraries.cmake DESTINATION ${package_dir})
  install(FILES models.h DESTINATION ${CMAKE_INSTALL_INCLUDEDIR}/spool)
  install(DIRECTORY models DESTINATION ${CMAKE_INSTALL_INCLUDEDIR}/spool
    FILES_MATCHING PATTERN *.h PATTERN detail EXCLUDE)
endif()

if(has_onnx)
  install(TARGETS spool_onnx EXPORT spool_onnx)
  install(EXPORT spool_onnx NAMESPACE spool:: FILE onnx.cmake DESTINATION ${package_dir})
  install(FILES onnx.h DESTINATION ${CMAKE_INSTALL_INCLUDEDIR}/spool)
  install(DIRECTORY onnx DESTINATION ${CMAKE_INSTALL_INCLUDEDIR}/spool
    FILES_MATCHING PATTERN *.h PATTERN detail EXCLUDE)
endif()

# A tenth of an archive is the names of its local functions, and as much is the sections that inline
# functions have to themselves. So each is linked into one object, where the linker can, and stripped.
# The gdb printer reads what is kept.
if(is_static AND CMAKE_STRIP)
  set(script ${PROJECT_BINARY_DIR}/package/one_object.ld)
  file(CONFIGURE OUTPUT ${script} CONTENT [[SECTIONS {
  .text 0 : { *(.text .text.*) }
  .rodata 0 : { *(.rodata .rodata._Z*) }
  .data.rel.ro 0 : { *(.data.rel.ro*) }
  .gcc_except_table 0 : { *(.gcc_except_table*) }
}
]])
  install(CODE "
    set(archives \${CMAKE_INSTALL_MANIFEST_FILES})
    list(FILTER archives INCLUDE REGEX libspool[a-z_]*[.]a$)
    list(TRANSFORM archives PREPEND \"\$ENV{DESTDIR}\")
    if(CMAKE_INSTALL_CONFIG_NAME STREQUAL Release)
      foreach(archive \${archives})
        execute_process(COMMAND \"${CMAKE_LINKER}\" -r --force-group-allocation -T \"${script}\"
          --whole-archive \"\${archive}\" -o \"\${archive}.o\" RESULT_VARIABLE failed ERROR_QUIET)
        if(NOT failed)
          file(REMOVE \"\${archive}\")
          execute_process(COMMAND \"${CMAKE_AR}\" rcs \"\${archive}\" \"\${archive}.o\" COMMAND_ERROR_IS_FATAL ANY)
        endif()
        file(REMOVE \"\${archive}.o\")
      endforeach()
      execute_process(COMMAND \"${CMAKE_STRIP}\" --discard-all --keep-section=*.debug_*
        --wildcard --keep-symbol=_ZTV* \${archives})
    endif()")
endif()

# For pkg-config. An archive cannot be linked without its libraries, so they do not wait for
# --static. A shared library lists none of them, since pkg-config would ask for their headers.
set(pc_requires "fmt >= ${fmt_major}, fmt < ${next_fmt_major}")
set(pc_libs -lspool)
if(is_static)
  string(APPEND pc_requires ", libhwy >= 1.0, minizip, zlib, libutf8proc")
  if(has_libdw)
    string(APPEND pc_requires ", libdw")
  endif()
  string(APPEND pc_libs " -ldl -pthread")
endif()
file(RELATIVE_PATH pc_includedir ${CMAKE_INSTALL_FULL_LIBDIR} ${CMAKE_INSTALL_FULL_INCLUDEDIR})
configure_file(cmake/spool.pc.in package/spool.pc @ONLY)
install(FILES ${PROJECT_BINARY_DIR}/package/spool.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)
