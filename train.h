#pragma once

// All of spool.h, and what a training script needs around its loop.

#include <spool/spool.h>
#include <spool/train/command_line.h>
#include <spool/train/run.h>
