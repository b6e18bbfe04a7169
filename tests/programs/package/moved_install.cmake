# Installs the build, moves the install, and uses it as another project would.
cmake_minimum_required(VERSION 3.22)
include(${CMAKE_CURRENT_BINARY_DIR}/package_settings.cmake)

# Runs a command that has to succeed, and leaves what it printed in `output`.
function(run)
  execute_process(COMMAND ${ARGN} RESULT_VARIABLE status OUTPUT_VARIABLE text ERROR_VARIABLE text)
  if(NOT status EQUAL 0)
    message(FATAL_ERROR "${ARGN} ended with ${status}:\n${text}")
  endif()
  set(output "${text}" PARENT_SCOPE)
endfunction()

function(expect pattern)
  if(NOT output MATCHES "${pattern}")
    message(FATAL_ERROR "No match for '${pattern}' in:\n${output}")
  endif()
endfunction()

set(work ${CMAKE_CURRENT_BINARY_DIR}/package)
set(prefix ${work}/moved)
file(REMOVE_RECURSE ${work})
run(${CMAKE_COMMAND} --install ${build_dir} --prefix ${work}/installed)
file(RENAME ${work}/installed ${prefix})

# All of it, with every component, is within the budget.
file(GLOB_RECURSE files ${prefix}/*)
set(bytes 0)
foreach(file ${files})
  if(NOT IS_SYMLINK ${file})
    file(SIZE ${file} size)
    math(EXPR bytes "${bytes} + ${size}")
  endif()
endforeach()
message(STATUS "The install has ${bytes} bytes")
if(build_type STREQUAL Release AND bytes GREATER 15000000)
  message(FATAL_ERROR "That is over 15 MB")
endif()

# The package files name no folder of this machine.
file(GLOB_RECURSE package_files ${prefix}/*.cmake ${prefix}/*.pc)
foreach(file ${package_files})
  file(STRINGS ${file} absolute REGEX "^[^#]*([\" =;:]|-[IL])/[A-Za-z]")
  if(absolute)
    message(FATAL_ERROR "${file} has an absolute path: ${absolute}")
  endif()
endforeach()

# No installed header, the opt-in ones included, needs one that stayed behind.
file(GLOB_RECURSE headers ${prefix}/include/*.h)
foreach(header ${headers})
  file(STRINGS ${header} includes REGEX "^#include <spool/")
  list(TRANSFORM includes REPLACE ".*<(.*)>.*" "\\1")
  foreach(included ${includes})
    if(NOT EXISTS ${prefix}/include/${included})
      message(FATAL_ERROR "${header} includes ${included}, which is not installed")
    endif()
  endforeach()
endforeach()

set(prefixes ${prefix} ${library_prefixes})
cmake_path(CONVERT "${prefixes}" TO_NATIVE_PATH_LIST search_path)
set(ENV{CMAKE_PREFIX_PATH} ${search_path})
set(trained "^spool ${version}: .*test accuracy (9[5-9]|100)\\.[0-9]%\n$")

# The starter trains through find_package.
run(${CMAKE_COMMAND} -S ${prefix}/share/spool/starter -B ${work}/starter)
run(${CMAKE_COMMAND} --build ${work}/starter)
run(${work}/starter/train)
expect("${trained}")

# Only a static spool needs the private libraries, and QUIET keeps their absence quiet.
run(${CMAKE_COMMAND} -S ${CMAKE_CURRENT_LIST_DIR}/optional -B ${work}/optional
  -DCMAKE_DISABLE_FIND_PACKAGE_ZLIB=ON)
if(is_static)
  expect("before\n-- found: 0\\. This spool is static, and links what is missing: zlib\\.\n")
else()
  expect("before\n-- found: 1\\. \n")
endif()

# The component mpi works, or says why it is not there.
run(${CMAKE_COMMAND} -S ${CMAKE_CURRENT_LIST_DIR}/on_ranks -B ${work}/on_ranks
  -DMPI_CXX_COMPILER=${mpi_compiler})
if(has_mpi)
  run(${CMAKE_COMMAND} --build ${work}/on_ranks)
  run(${CMAKE_COMMAND} -E env ASAN_OPTIONS=detect_leaks=0
    ${source_dir}/scripts/mpirun.sh 2 ${work}/on_ranks/count)
  expect("^2 ranks\n$")
else()
  expect("found: 0\\. This spool was built without MPI")
endif()

# So do the components models and onnx, each with an example as it is.
function(build_example component example)
  run(${CMAKE_COMMAND} -S ${CMAKE_CURRENT_LIST_DIR}/with_component -B ${work}/${component}
    -DCOMPONENT=${component} -DSOURCE=${source_dir}/examples/${example}.cpp)
  run(${CMAKE_COMMAND} --build ${work}/${component})
endfunction()
if(has_models)
  build_example(models generate)
  run(${work}/models/example --model ${source_dir}/tests/fixtures/models/gpt2 --tokens 0 Hello)
  expect("^Hello\n$")
endif()
if(has_onnx)
  build_example(onnx onnx_lab)
  run(${work}/onnx/example /usr/share/libonnx-testdata/data/node/test_relu/model.onnx)
  expect(" 1  Relu\n$")
endif()

# The starter trains through pkg-config.
foreach(folder ${prefixes})
  set(ENV{PKG_CONFIG_PATH} "$ENV{PKG_CONFIG_PATH}:${folder}/${libdir}/pkgconfig")
  list(APPEND run_paths -Wl,-rpath,${folder}/${libdir})
endforeach()
run(${pkg_config} --cflags --libs "spool = ${version}")
separate_arguments(flags UNIX_COMMAND "$ENV{CXXFLAGS} $ENV{LDFLAGS} ${output}")
run($ENV{CXX} -std=c++20 ${prefix}/share/spool/starter/train.cpp ${flags} ${run_paths}
  -o ${work}/train)
run(${work}/train)
expect("${trained}")
