cmake_minimum_required(VERSION 3.22)
project(with_models LANGUAGES CXX)

find_package(spool REQUIRED COMPONENTS models)
add_executable(generate ${SOURCE})
target_link_libraries(generate PRIVATE spool::models)
