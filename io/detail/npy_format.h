#pragma once

#include <spool/io/detail/encoding.h>
#include <spool/io/detail/input_file.h>

namespace spool::detail {

Tensor read_npy(InputFile& file);
/// With `is_complex`, the last axis holds the two parts. `op` and `path` are for the errors.
void write_npy(std::string_view op, const std::string& path, const Tensor& tensor, bool is_complex,
               ByteSink write);

}  // namespace spool::detail
