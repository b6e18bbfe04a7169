#pragma once

#include <spool/ops/random/continuous.h>
#include <spool/ops/random/discrete.h>
