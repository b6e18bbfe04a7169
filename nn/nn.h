#pragma once

#include <spool/nn/activations.h>
#include <spool/nn/adam.h>
#include <spool/nn/data_loader.h>
#include <spool/nn/linear.h>
#include <spool/nn/module.h>
#include <spool/nn/sequential.h>
#include <spool/nn/sgd.h>
