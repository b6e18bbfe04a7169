# Headers that a release had under another path. Each gets a header there that includes the new one.
set(moved_headers
  core/backend.h=core/processor.h
  io/csv.h=io/csv/csv.h
  nn/adagrad.h=nn/optim/adagrad.h
  nn/adam.h=nn/optim/adam.h
  nn/clipping.h=nn/optim/clipping.h
  nn/data_loader.h=nn/data/data_loader.h
  nn/lbfgs.h=nn/optim/lbfgs.h
  nn/optimizer.h=nn/optim/optimizer.h
  nn/rmsprop.h=nn/optim/rmsprop.h
  nn/schedules.h=nn/optim/schedules.h
  nn/sgd.h=nn/optim/sgd.h
  ops/checkpoint.h=ops/recompute.h
)

set(SPOOL_FORWARDING_DIR ${PROJECT_BINARY_DIR}/forwarding)
foreach(move ${moved_headers})
  string(REGEX MATCH "(.*)=(.*)" move ${move})
  file(CONFIGURE OUTPUT ${SPOOL_FORWARDING_DIR}/spool/${CMAKE_MATCH_1}
    CONTENT "#pragma once\n\n#include <spool/${CMAKE_MATCH_2}>\n")
endforeach()
target_include_directories(spool INTERFACE $<BUILD_INTERFACE:${SPOOL_FORWARDING_DIR}>)
