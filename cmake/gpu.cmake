# Builds the text of the GPU kernels into the library, and finds the drivers' headers. Their
# libraries are loaded at run time, so nothing is linked, and a driver without headers is left out.
# With no driver, the whole back end is.
file(GLOB kernel_files CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/core/kernels/gpu/text/*.cl)
set(kernel_texts "")
foreach(file ${kernel_files})
  cmake_path(GET file STEM stem)
  file(READ ${file} text)
  string(APPEND kernel_texts "{\"${stem}\", R\"text(${text})text\"},\n")
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${file})
endforeach()
file(CONFIGURE OUTPUT ${SPOOL_INCLUDE_DIR}/spool_kernels.inc CONTENT "@kernel_texts@" @ONLY)

option(SPOOL_CUDA "Build the CUDA driver, if the toolkit's headers are found" ON)
option(SPOOL_OPENCL "Build the OpenCL driver, if its headers and CLBlast's are found" ON)
find_path(SPOOL_CUDA_INCLUDE_DIR nvrtc.h PATH_SUFFIXES include
  HINTS ${CUDAToolkit_ROOT} ENV CUDA_HOME ENV CUDA_PATH PATHS /usr/local/cuda /opt/cuda)
find_path(SPOOL_OPENCL_INCLUDE_DIR CL/cl.h)
find_path(SPOOL_CLBLAST_INCLUDE_DIR clblast_c.h)

set(SPOOL_DRIVERS "")
if(SPOOL_CUDA AND EXISTS ${SPOOL_CUDA_INCLUDE_DIR}/cublas_v2.h AND EXISTS ${SPOOL_CUDA_INCLUDE_DIR}/cuda.h)
  list(APPEND SPOOL_DRIVERS CUDA)
  list(APPEND driver_folders ${SPOOL_CUDA_INCLUDE_DIR})
else()
  string(APPEND absent |drivers/cuda)
endif()
if(SPOOL_OPENCL AND SPOOL_OPENCL_INCLUDE_DIR AND SPOOL_CLBLAST_INCLUDE_DIR)
  list(APPEND SPOOL_DRIVERS OPENCL)
  list(APPEND driver_folders ${SPOOL_OPENCL_INCLUDE_DIR} ${SPOOL_CLBLAST_INCLUDE_DIR})
else()
  string(APPEND absent |drivers/opencl)
endif()
message(STATUS "spool's GPU drivers: ${SPOOL_DRIVERS}")

spool_part(gpu COLD core/kernels/gpu/*.cpp EXCEPT "^$${absent}")
target_include_directories(spool_gpu SYSTEM PRIVATE ${driver_folders})
