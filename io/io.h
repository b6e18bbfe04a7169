#pragma once

#include <spool/io/idx.h>
