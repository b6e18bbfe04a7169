if(NOT SPOOL_BUILD_EXAMPLES)
  return()
endif()

example_test(interrupt "interrupted\nsaved step [0-9]+.*resumed from.*of a run with --seed 0.*same bits\n$"
  sh ${CMAKE_CURRENT_LIST_DIR}/interrupt.sh $<TARGET_FILE:spiral>)
example_refusal(unwritable_checkpoint "error: .*cannot write \"nowhere/run\""
  spiral --checkpoint nowhere/run)
