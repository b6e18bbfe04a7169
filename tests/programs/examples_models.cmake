set(tiny ${CMAKE_CURRENT_SOURCE_DIR}/fixtures/models)
output_test(scripts/download 0 "is no folder.*broke off.*goes on after 100 bytes.*the same files"
  sh ${CMAKE_CURRENT_LIST_DIR}/download.sh ${PROJECT_SOURCE_DIR}/scripts/download.sh ${tiny}/llama)

if(NOT SPOOL_BUILD_EXAMPLES OR NOT TARGET spool::models)
  return()
endif()

example_test(generate "^Hello there[^\n]" generate --model ${tiny}/gpt2 --tokens 5 Hello there)
example_test(chat "[^\n]\n$" generate --model ${tiny}/llama --chat --system a --bf16 b)
example_refusal(generate_past_context "context is 40" generate --model ${tiny}/gpt2
  "0 1 2 3 4 5 6 7 8 9 0 1 2 3 4 5 6 7 8 9 0 1 2 3 4 5 6 7 8 9")
string(REPEAT "A spool holds thread, and a tape holds the ops that a gradient goes back through.\n" 40 text)
file(WRITE ${CMAKE_CURRENT_BINARY_DIR}/to_learn.txt "${text}")
example_test(finetune "before: held-out loss [7-9]\\.[0-9]+\n.*after: held-out loss [4-6]\\."
  finetune --model ${tiny}/llama --data ${CMAKE_CURRENT_BINARY_DIR}/to_learn.txt --length 8 --lr 0.05 --steps 40 --save tuned)
example_refusal(finetune_no_text "not UTF-8" finetune --model ${tiny}/gpt2 --data ${tiny}/pictures/deep.png)
set(tasks ${CMAKE_CURRENT_SOURCE_DIR}/fixtures/text_tasks)
file(WRITE ${CMAKE_CURRENT_BINARY_DIR}/lines.txt "a b\nthe keeper\n\nwhere is the cafe?\n")
example_test(embed "^1\\.00  line 2: the keeper\n$" embed --model ${tasks}/embedder --data lines.txt --top 1 The Keeper)
example_test(rerank "^(-?[0-9.]+  line [124]: [^\n]+\n)+$"
  embed --model ${tasks}/embedder --rerank --reranker ${tasks}/reranker --data lines.txt cafe)
set(reviews "review,mood\n")
foreach(i RANGE 39)
  string(APPEND reviews "\"a, a a ${i}\",good\nb b b ${i},bad\n")
endforeach()
file(WRITE ${CMAKE_CURRENT_BINARY_DIR}/reviews.csv "${reviews}")
example_test(classify "80 texts in \"review\".*accuracy 100\\.0% on 16 texts.*\"b b b\" is \"bad\""
  classify --model ${tasks}/embedder --data reviews.csv --lr 0.03 --epochs 20 "b b b")

file(GLOB jpegs ${tiny}/pictures/turned*.jpg)
file(COPY ${jpegs} ${tiny}/pictures/mode_RGB.jpg DESTINATION classes/colour)
file(COPY ${tiny}/pictures/mode_1.png DESTINATION classes/plain)
example_test(transfer "6 pictures of 2 classes.*1 of 1 held-out.*mode_1.png\" is \"plain\""
  transfer --model ${tiny}/resnet18 --data classes --epochs 500 ${tiny}/pictures/mode_1.png)
