cmake_minimum_required(VERSION 3.22)
project(with_component LANGUAGES CXX)

find_package(spool REQUIRED COMPONENTS ${COMPONENT})
add_executable(example ${SOURCE})
target_link_libraries(example PRIVATE spool::${COMPONENT})
