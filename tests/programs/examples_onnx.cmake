if(NOT SPOOL_BUILD_EXAMPLES)
  return()
endif()

# The refusal comes before the data is looked for.
set(without_onnx fashion_mlp)
if(TARGET spool::onnx)
  set(without_onnx fashion_mlp_without_onnx)
  subject(${without_onnx} ${PROJECT_SOURCE_DIR}/examples/fashion_mlp.cpp)
endif()
example_refusal(onnx_not_built "--onnx needs the component spool::onnx"
  ${without_onnx} --data nowhere --onnx net.onnx)

if(NOT TARGET spool::onnx)
  return()
endif()

example_test(onnx_lab "opset +13\ninput +\"x\": float32 .3, 4, 5.\n.* 1  Softmax\n.*gradcheck passed"
  onnx_lab /usr/share/libonnx-testdata/data/node/test_softmax_axis_1/model.onnx --check)
example_refusal(onnx_lab_no_file "name an ONNX file" onnx_lab --check)
example_refusal(onnx_lab_no_model "no ONNX file" onnx_lab ${CMAKE_CURRENT_LIST_FILE})

subject(onnx_subject programs/onnx_subject.cpp spool::onnx)
add_test(NAME examples/onnx_lab_odd_names
  COMMAND sh ${CMAKE_CURRENT_LIST_DIR}/onnx_lab.sh $<TARGET_FILE:onnx_subject> $<TARGET_FILE:onnx_lab>)

# saved_example_test(EXAMPLE EXPECTED_OUTPUT): onnx_lab reads what the example saves.
function(saved_example_test example expected)
  example_test(${example}_onnx "test accuracy .*wrote \"${example}.onnx\"\n${expected}"
    sh -c "\"$0\" --steps 2 --onnx $2 && \"$1\" $2"
    $<TARGET_FILE:${example}> $<TARGET_FILE:onnx_lab> ${example}.onnx)
endfunction()
set(logits "output +\"logits\": float32 .\"batch\", 10.")
saved_example_test(fashion_cnn ".*\"pixels\": float32 .\"batch\", 1, 28, 28.\n${logits}\nparameters +20490 in 6")
if(CMAKE_BUILD_TYPE STREQUAL Release)
  saved_example_test(fashion_mlp ".*\"pixels\": float32 .\"batch\", 28, 28.\n${logits}\nparameters +235146 in 6")
endif()
