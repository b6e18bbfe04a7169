#pragma once

// What the source file of every family of ops starts from: the tape, the common kernels, and the
// ops in which backward passes are written.

#include <spool/autograd/detail/listener.h>
#include <spool/autograd/detail/placement.h>
#include <spool/autograd/engine.h>
#include <spool/autograd/operator.h>
#include <spool/core/broadcast.h>
#include <spool/core/kernels/primitives/copy.h>
#include <spool/core/kernels/primitives/map.h>
#include <spool/ops/binary.h>
#include <spool/ops/broadcast_operator.h>
#include <spool/ops/detail/families.h>
#include <spool/ops/detail/rules.h>
#include <spool/ops/elementwise/compare.h>
#include <spool/ops/elementwise/unary.h>
#include <spool/ops/expand.h>
#include <spool/ops/reducing/reductions.h>
#include <spool/ops/shapes/copies.h>
#include <spool/ops/shapes/factories.h>
#include <spool/ops/shapes/views.h>

namespace spool {

namespace kernels = detail::kernels;
using detail::Array;
using detail::as_result;
using detail::chain, detail::chain_divide;
using detail::perform, detail::perform_view;
using detail::transcribe;
using detail::transcribing;
using detail::kernels::Formula;

}  // namespace spool
