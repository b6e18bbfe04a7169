if(NOT SPOOL_BUILD_EXAMPLES)
  return()
endif()

example_test(pronounce "phoneme error [0-9.]+%, word error [0-9.]+%\nSpool:[ A-Z]*\n$"
  pronounce --steps 3 Spool)
example_refusal(pronounce_missing_data "apt-get install pocketsphinx-en-us" pronounce --data nowhere)
example_refusal(pronounce_bad_word "\"r2d2\" has a character other than" pronounce r2d2)
