// What compile() costs, and what it makes.
#pragma once

#include "rows.h"

namespace bench {

/// Prints the times of a first call and of a replay, beside an eager call's.
/// A row whose arguments have a LoD is also timed with other lengths at every call. Then it
/// prints the peak memory.
void time_recording(const Row& row, double seconds);

void print_program(const Row& row);

}  // namespace bench
