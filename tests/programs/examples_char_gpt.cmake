if(NOT SPOOL_BUILD_EXAMPLES)
  return()
endif()

example_test(char_gpt "held-out loss [3-5]\\.[0-9]+ nats per byte. a bigram model's 2\\.[0-9]+\n$"
  char_gpt --steps 3 --length 20)
example_refusal(char_gpt_missing_data "apt-get install fortunes" char_gpt --data nowhere)

set(texts ${CMAKE_CURRENT_BINARY_DIR}/texts)
file(WRITE ${texts}/short.txt "Too few words.")
example_refusal(char_gpt_short_text "too short: it has 14 bytes" char_gpt --data ${texts}/short.txt)

# A model of terminal commands writes them with escapes.
string(ASCII 27 escape)
string(REPEAT "${escape}c\n" 300 commands)
file(WRITE ${texts}/commands.txt "${commands}")
example_test(char_gpt_control_characters "\\\\x1bc\n"
  char_gpt --data ${texts}/commands.txt --steps 8 --length 20)
