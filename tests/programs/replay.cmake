# A sanitizer has a malloc of its own.
if(SPOOL_SANITIZE)
  return()
endif()

subject(replay_subject programs/replay_subject.cpp)
output_test(replay/calls_no_malloc 0
  "^step: [1-9][0-9]* mallocs at first, then 0 mallocs and 0 locks. audio: [1-9][0-9]* mallocs at first, then 0 mallocs and 0 locks"
  replay_subject)
set_tests_properties(replay/calls_no_malloc PROPERTIES ENVIRONMENT SPOOL_NUM_THREADS=1)
