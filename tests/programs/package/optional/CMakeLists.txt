# A project that can do without spool.
cmake_minimum_required(VERSION 3.22)
project(optional LANGUAGES CXX)

message(STATUS before)
find_package(spool QUIET)
find_package(spool QUIET)  # as when two folders of a project ask
message(STATUS "found: ${spool_FOUND}. ${spool_NOT_FOUND_MESSAGE}")
