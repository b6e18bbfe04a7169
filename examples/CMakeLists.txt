# Each source file here is one program.
file(GLOB sources CONFIGURE_DEPENDS *.cpp)
foreach(source ${sources})
  cmake_path(GET source STEM name)
  add_executable(${name} ${source})
  target_link_libraries(${name} PRIVATE spool::spool)
  # DebugMode and gradcheck read call sites from the line tables. The time goes into the library.
  target_compile_options(${name} PRIVATE -g1 $<$<CONFIG:Release>:-O1>)
endforeach()
