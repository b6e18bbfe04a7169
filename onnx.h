#pragma once

// The optional component spool::onnx: models out to ONNX files, and in from them.

#include <spool/onnx/model.h>
#include <spool/onnx/save.h>
#include <spool/spool.h>
