find_package(benchmark REQUIRED)

file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_executable(spool_bench ${sources})
target_link_libraries(spool_bench PRIVATE spool::spool benchmark::benchmark_main)
