add_executable(spool_bench main.cpp gradient_rows.cpp ragged.cpp training_rows.cpp)
target_link_libraries(spool_bench PRIVATE spool::spool)
