#pragma once

#include <spool/io/csv/detail/sheet.h>

namespace spool::detail::csv {

/// Refuses a row that seems to sum up the others, by its label or by its numbers.
void refuse_totals(const Sheet& sheet);

}  // namespace spool::detail::csv
