# The tests that are tagged [device] run on a stand-in, and once more on each of these.
set(SPOOL_TEST_DEVICES "" CACHE STRING "Devices to run the device tests on, such as opencl;cuda")

foreach(device ${SPOOL_TEST_DEVICES})
  # In two halves, which run side by side. PoCL is told to compile each kernel once, not twice.
  catch_test(${device}/instructions "[device][#instructions_test]~[slow]")
  catch_test(${device}/use "[device]~[#instructions_test]~[slow]")
  set_tests_properties(${device}/instructions ${device}/use PROPERTIES COST 1000
    ENVIRONMENT "SPOOL_TEST_DEVICE=${device};POCL_WORK_GROUP_SPECIALIZATION=0;SPOOL_CACHE_DIR=${CMAKE_CURRENT_BINARY_DIR}/kernels")
endforeach()

if(CUDA IN_LIST SPOOL_DRIVERS)
  target_compile_definitions(spool_tests PRIVATE SPOOL_WITH_CUDA)
endif()
if(CUDA IN_LIST SPOOL_DRIVERS AND NOT SPOOL_SANITIZE)
  catch_test(cuda/nvrtc [nvrtc])
  cmake_path(GET SPOOL_CUDA_INCLUDE_DIR PARENT_PATH toolkit)
  set_tests_properties(cuda/nvrtc PROPERTIES COST 500 LABELS ""
    ENVIRONMENT_MODIFICATION LD_LIBRARY_PATH=path_list_append:${toolkit}/lib64)
endif()

# The driver's calls, for their order and arguments. That is no run on a GPU.
if(CUDA IN_LIST SPOOL_DRIVERS AND NOT SPOOL_SANITIZE)
  add_library(cuda_stand_in SHARED programs/cuda_stand_in.cpp)
  target_include_directories(cuda_stand_in SYSTEM PRIVATE ${SPOOL_CUDA_INCLUDE_DIR})
  target_compile_features(cuda_stand_in PRIVATE cxx_std_20)
  target_compile_options(cuda_stand_in PRIVATE -O0)
  subject(cuda_subject programs/cuda_subject.cpp)

  # stand_in_test(NAME STATUS EXPECTED_OUTPUT DEVICE DRIVER_VERSION CAPABILITY LIBRARY...)
  function(stand_in_test name status expected device version capability)
    set(folder ${CMAKE_CURRENT_BINARY_DIR}/cuda/${name})
    file(MAKE_DIRECTORY ${folder})
    foreach(library cuda.so.1 ${ARGN})
      file(CREATE_LINK ${CMAKE_CURRENT_BINARY_DIR}/libcuda_stand_in.so ${folder}/lib${library} SYMBOLIC)
    endforeach()
    output_test(cuda/${name} ${status} "${expected}" cuda_subject ${device})
    set_tests_properties(cuda/${name} PROPERTIES ENVIRONMENT
      "LD_LIBRARY_PATH=${folder};CUDA_HOME=${folder};SPOOL_CACHE_DIR=${folder};DRIVER_VERSION=${version};CAPABILITY=${capability}")
  endfunction()
  stand_in_test(calls 0 "product 32 5 64 x3.*instance of product 32 4096 64.*update.*instance of product 32 2 64.*done"
    cuda 12040 9 nvrtc.so.12 cublas.so.12)
  # A machine's own toolkit 12 would be found.
  find_file(SPOOL_NVRTC_12 libnvrtc.so.12 PATHS ${toolkit}/lib64 ${toolkit}/lib)
  if(NOT SPOOL_NVRTC_12)
    stand_in_test(old_driver 1 "need the CUDA toolkit 12, " cuda 12040 9 nvrtc.so.13 cublas.so.13)
    stand_in_test(old_card 1 "for CUDA, .*toolkit 12, .*for OpenCL" gpu 13000 6 nvrtc.so.13 cublas.so.13)
  endif()
endif()

if(SPOOL_BUILD_EXAMPLES)
  # No driver is linked, so a program starts where there is none, and refuses a device by name.
  add_test(NAME examples/links_no_driver
    COMMAND sh -c [[ldd "$1" > libraries.txt && ! grep -iE 'cuda|nvrtc|cublas|opencl|clblast' libraries.txt]] sh $<TARGET_FILE:spiral>)
  output_test(examples/missing_device 1 "there is no device \"cuda:99\".*devices here are: cpu"
    spiral --device cuda:99)
endif()
