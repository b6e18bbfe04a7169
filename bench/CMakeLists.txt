add_executable(spool_bench main.cpp cliffs.cpp cost_rows.cpp gradient_rows.cpp op_rows.cpp ragged.cpp
  recording.cpp small_rows.cpp training_rows.cpp)
add_library(spool_bench_floors STATIC floors.cpp)
target_compile_features(spool_bench_floors PRIVATE cxx_std_20)
target_compile_options(spool_bench_floors PRIVATE -march=native -ffp-contract=fast -fno-math-errno -fno-trapping-math)
target_link_libraries(spool_bench PRIVATE spool::spool spool_bench_floors)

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
