if(NOT TARGET spool::mpi)
  return()
endif()

set(mpirun ${PROJECT_SOURCE_DIR}/scripts/mpirun.sh)

# ranks_test(NAME RANKS [PRINTS EXPECTED_OUTPUT] COMMAND...). MPI does not free all that it allocates.
function(ranks_test name ranks)
  cmake_parse_arguments(PARSE_ARGV 2 test "" PRINTS "")
  if(test_PRINTS)
    output_test(mpi/${name} 0 "${test_PRINTS}" ${test_UNPARSED_ARGUMENTS})
  else()
    add_test(NAME mpi/${name} COMMAND ${ARGN})
  endif()
  set(settings MPIEXEC=${MPIEXEC_EXECUTABLE} ASAN_OPTIONS=detect_leaks=0 SPOOL_TEST_RANKS=${ranks}
    OMPI_MCA_pml=ob1 OMPI_MCA_btl=self,vader UCX_TLS=self,sm)
  set_tests_properties(mpi/${name} PROPERTIES ENVIRONMENT "${settings}" TIMEOUT 120
    PROCESSORS ${ranks}
    ENVIRONMENT_MODIFICATION "SPOOL_NUM_THREADS=unset:;OMP_NUM_THREADS=unset:")
endfunction()

file(GLOB mpi_tests CONFIGURE_DEPENDS nn/mpi/*_test.cpp)
add_executable(spool_mpi_tests ${mpi_tests})
target_link_libraries(spool_mpi_tests PRIVATE spool::mpi spool_test_support)
ranks_test(without_launcher 1 spool_mpi_tests)
foreach(ranks 2 3 4)
  ranks_test(${ranks}_ranks ${ranks} ${mpirun} ${ranks} $<TARGET_FILE:spool_mpi_tests>)
endforeach()
add_dependencies(library_tests spool_mpi_tests)
set_tests_properties(mpi/without_launcher mpi/2_ranks mpi/3_ranks PROPERTIES LABELS library)

subject(rank_subject programs/rank_subject.cpp spool::mpi)
subject(hosts_subject programs/hosts_subject.cpp spool::mpi)  # for scripts/check-hosts.sh
set(subject ${mpirun} 3 $<TARGET_FILE:rank_subject>)
foreach(program spool_mpi_tests rank_subject)
  target_compile_definitions(${program} PRIVATE OMPI_SKIP_MPICXX MPICH_SKIP_MPICXX)
endforeach()

# Rank 0 alone prints, and the job ends well.
ranks_test(joined 3 sh -c [[said=$("$@") && test "$said" = "3 ranks trained"]] sh ${subject} joined)

# fault_test(FAULT EXPECTED_OUTPUT)
function(fault_test fault expected)
  ranks_test(fault/${fault} 3
    sh ${CMAKE_CURRENT_LIST_DIR}/rank_fault.sh "${expected}" ${subject} ${fault})
endfunction()
fault_test(model "(different models.*rank 2 has the parameter .0.weight.*){3}")
if(SPOOL_LINUX)  # POSIX does not tell a process its own exit status
  fault_test(caught "bad sample.*rank 2 ends the job, having failed with status 3")
  fault_test(others_busy "bad sample.*rank 2 ends the job")
endif()
fault_test(joined_caught "bad sample.*rank 2 is at the end of its program")
fault_test(uncaught "bad sample")
fault_test(in_backward "bad gradient.*rank 2 ends the job")
fault_test(swallowed "rank 2 ends the job: it did not finish a backward pass")
fault_test(return "rank 0 is at a backward pass.*rank 2 is at the end of its program")
fault_test(silent "no answer has come from rank 2 for 2 s")
fault_test(kill "signal 9")

if(SPOOL_BUILD_EXAMPLES)
  ranks_test(resume 2 sh ${CMAKE_CURRENT_LIST_DIR}/rank_resume.sh ${mpirun}
    $<TARGET_FILE:spiral_mpi> $<TARGET_FILE:spiral>)
  if(CMAKE_BUILD_TYPE STREQUAL Release)
    ranks_test(fashion_mlp 2 ${mpirun} 2 $<TARGET_FILE:fashion_mlp_mpi> --epochs 1
      PRINTS "^[^\n]*on each of 2 ranks\nepoch 1/1[^\n]*\ntest accuracy 8[2-9]\\.[0-9]%\n$")
  endif()
endif()

if(NOT SPOOL_SANITIZE)
  manual_program(distributed docs/distributed.md)
  target_link_libraries(manual_distributed PRIVATE spool::mpi)
  ranks_test(manual 2 ${mpirun} 2 $<TARGET_FILE:manual_distributed> PRINTS "^last loss 0\\.00[0-9]*\n$")
endif()
