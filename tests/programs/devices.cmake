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

if(SPOOL_BUILD_EXAMPLES)
  # No driver is linked, so a program starts where there is none, and refuses a device by name.
  add_test(NAME examples/links_no_driver
    COMMAND sh -c [[ldd "$1" > libraries.txt && ! grep -iE 'cuda|nvrtc|cublas|opencl|clblast' libraries.txt]] sh $<TARGET_FILE:spiral>)
  output_test(examples/missing_device 1 "there is no device \"cuda:99\".*devices here are: cpu"
    spiral --device cuda:99)
endif()
