#pragma once

#include <spool/io/csv/csv.h>
#include <spool/io/events.h>
#include <spool/io/idx.h>
#include <spool/io/npy.h>
#include <spool/io/safetensors.h>
#include <spool/io/tensor_map.h>
