#pragma once

#include <spool/nn/data/dataset.h>

#include <atomic>

namespace spool::detail {

/// One rank's part of one batch of a dataset.
struct BatchOrder {
  std::vector<int64_t> samples;
  int64_t position;  ///< of the first in the epoch
  uint64_t seed;     ///< of the epoch
  bool is_empty;     ///< the one sample only gives the fields their shapes
};

/// Gets the samples on the CPU, and joins each field: along a new axis, or as sequences if it is
/// among the `ragged` ones or has a LoD. Each sample has a random stream of its own. It gives up
/// once `unwanted` is set.
std::vector<Tensor> load_batch(const Samples& data, const BatchOrder& order,
                               const std::vector<int>& ragged, const std::atomic<bool>& unwanted);

}  // namespace spool::detail
