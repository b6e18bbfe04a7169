# Each source file here is one program. The time goes into the library, and DebugMode and gradcheck
# read call sites from the line tables.
file(GLOB sources CONFIGURE_DEPENDS *.cpp)
foreach(source ${sources})
  cmake_path(GET source STEM name)
  add_library(${name}_code OBJECT ${source})
  target_link_libraries(${name}_code PUBLIC spool::spool)
  target_compile_options(${name}_code PRIVATE -g1 $<$<CONFIG:Release>:-O1>)
  add_executable(${name})
  target_link_libraries(${name} PRIVATE ${name}_code)
endforeach()

# These are linked once more for mpirun, as fashion_mlp_mpi and so on. scripts/train.sh reads the list.
set(examples_on_ranks fashion_cnn fashion_mlp spiral)
if(TARGET spool::mpi)
  foreach(name ${examples_on_ranks})
    add_executable(${name}_mpi mpi/on_ranks.cpp)
    target_link_libraries(${name}_mpi PRIVATE ${name}_code spool::mpi)
  endforeach()
endif()
