#pragma once

// All of spool, but for the opt-in headers that bring in another library.

#if __cplusplus < 202002L
#error "spool needs C++20: compile with -std=c++20"
#endif

#include <spool/autograd/engine.h>
#include <spool/autograd/guards.h>
#include <spool/autograd/operator.h>
#include <spool/autograd/stepper.h>
#include <spool/autograd/tensor.h>
#include <spool/core/broadcast.h>
#include <spool/core/device.h>
#include <spool/core/parallel.h>
#include <spool/core/random.h>
#include <spool/core/system/memory.h>
#include <spool/core/system/processor.h>
#include <spool/debug/debug.h>
#include <spool/io/io.h>
#include <spool/nn/nn.h>
#include <spool/ops/ops.h>
#include <spool/transforms/compile.h>
#include <spool/transforms/derivatives.h>
#include <spool/transforms/recompute.h>
#include <spool/transforms/save_c.h>
#include <spool/transforms/vmap.h>
#include <spool/version.h>
