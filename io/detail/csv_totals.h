#pragma once

#include <spool/io/detail/csv_sheet.h>

namespace spool::detail::csv {

/// Refuses a row that seems to sum up the others, by its label or by its numbers.
void refuse_totals(const Sheet& sheet);

}  // namespace spool::detail::csv
