#pragma once

#include <spool/debug/console.h>
#include <spool/debug/debug_mode.h>
#include <spool/debug/gradcheck.h>
#include <spool/debug/pictures.h>
#include <spool/debug/profiler.h>
