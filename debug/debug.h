#pragma once

#include <spool/debug/gradcheck.h>
