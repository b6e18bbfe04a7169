add_executable(spool_bench main.cpp cliffs.cpp cost_rows.cpp gradient_rows.cpp op_rows.cpp ragged.cpp
  recording.cpp training_rows.cpp)
target_link_libraries(spool_bench PRIVATE spool::spool)

find_package(OpenMP REQUIRED COMPONENTS CXX)
add_executable(spool_bench_peak peak.cpp)
target_link_libraries(spool_bench_peak PRIVATE OpenMP::OpenMP_CXX)
target_compile_features(spool_bench_peak PRIVATE cxx_std_20)
target_compile_options(spool_bench_peak PRIVATE -march=native -ffp-contract=fast)

if(TARGET spool::mpi)
  add_executable(spool_bench_ranks ranks.cpp)
  target_link_libraries(spool_bench_ranks PRIVATE spool::mpi)
endif()

if(TARGET spool::models)
  add_executable(spool_bench_pretrained pretrained.cpp)
  target_link_libraries(spool_bench_pretrained PRIVATE spool::models)
endif()
