function(add_example name source)
  add_executable(${name} ${source})
  target_link_libraries(${name} PRIVATE spool::spool)
  # DebugMode and gradcheck read call sites from the line tables. The time goes into the library.
  target_compile_options(${name} PRIVATE -g1 $<$<CONFIG:Release>:-O1>)
endfunction()

# Each source file here is one program.
file(GLOB sources CONFIGURE_DEPENDS *.cpp)
foreach(source ${sources})
  cmake_path(GET source STEM name)
  add_example(${name} ${source})
endforeach()

# These are built once more for mpirun, as fashion_mlp_mpi and so on: see support/ranks.h.
set(examples_on_ranks fashion_cnn fashion_mlp spiral)
if(TARGET spool::mpi)
  foreach(name ${examples_on_ranks})
    add_example(${name}_mpi ${name}.cpp)
    target_link_libraries(${name}_mpi PRIVATE spool::mpi)
    target_compile_definitions(${name}_mpi PRIVATE EXAMPLE_ON_RANKS)
  endforeach()
  set_target_properties(fashion_cnn_mpi fashion_mlp_mpi PROPERTIES EXPORT_COMPILE_COMMANDS OFF)
endif()
