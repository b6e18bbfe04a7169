#pragma once

namespace bench {

/// Prints the peak memory of an LSTM on a ragged batch and on the same batch padded. Throws unless
/// the first is below a tenth of the second.
void compare_ragged_memory();

}  // namespace bench
