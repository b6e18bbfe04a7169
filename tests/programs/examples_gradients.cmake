if(NOT SPOOL_BUILD_EXAMPLES)
  return()
endif()

example_test(lab_list "Mul +da = sum_to" gradient_lab list)
example_refusal(lab_check "Did you mean \"Mul\".*LogSoftmax +right to second order" gradient_lab check mull log_softmax)
example_test(lab_step "summed over axes .1..*summed over axes .0, 2..*gradcheck passed"
  gradient_lab step mul 2,1,3 4,1 --html lab.html)
example_refusal(lab_bad_shape "\"2,x\" is no shape" gradient_lab step mul 2,x 3)
example_test(custom_op
  "Gain at custom_op.cpp:[0-9]+.*\"gain\".*mean where a sum.*gradcheck passed, to second order" custom_op)
if(SPOOL_SANITIZE)
  example_test(pinn "largest error" pinn --steps 10)
else()
  example_test(pinn "largest error 0\\.00" pinn)
endif()
