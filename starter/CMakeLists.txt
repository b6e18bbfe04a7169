cmake_minimum_required(VERSION 3.22)
project(starter LANGUAGES CXX)

set(SPOOL_GIT_URL "" CACHE STRING "Fetch spool from this repository, and build it here")
set(SPOOL_GIT_TAG HEAD CACHE STRING "The commit, tag or branch to fetch")

if(SPOOL_GIT_URL)
  include(FetchContent)
  FetchContent_Declare(spool GIT_REPOSITORY ${SPOOL_GIT_URL} GIT_TAG ${SPOOL_GIT_TAG})
  FetchContent_MakeAvailable(spool)
else()
  find_package(spool 0.1 REQUIRED)
endif()

add_executable(train train.cpp)
target_link_libraries(train PRIVATE spool::spool)
