#pragma once

#include <spool/autograd/tensor.h>

#include <string>

namespace spool {

/// Saves a tensor's values in NumPy's format. The file is replaced all at once: a crash, or a
/// FileError such as for a full disk, leaves the old one whole. The format has no place for a LoD,
/// so a tensor with one is refused.
void save_npy(const std::string& path, const Tensor& tensor);

/// Reads versions 1 to 3, in either byte order. float16 is widened to float32, int8, int16 and
/// uint16 to int32, and uint32 to int64. Fortran order gives a column-major tensor, as in NumPy.
/// A file that is missing, cut short or corrupt, or that has any other dtype that spool lacks,
/// throws a FileError before the tensor is allocated.
Tensor load_npy(const std::string& path);

}  // namespace spool
