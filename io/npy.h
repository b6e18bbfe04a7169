#pragma once

#include <spool/io/tensor_map.h>
#include <spool/ops/signals/complex.h>

#include <string>

namespace spool {

/// Saves a tensor's values in NumPy's format. The file is replaced all at once: a crash, or a
/// FileError such as for a full disk, leaves the old one whole. The format has no place for a LoD,
/// so a tensor with one is refused.
void save_npy(const std::string& path, const Tensor& tensor);
void save_npy(const std::string& path, const Complex& z);

/// Reads versions 1 to 3, in either byte order. float16 is widened to float32, int8, int16 and
/// uint16 to int32, and uint32 to int64. Fortran order gives a column-major tensor, as in NumPy.
/// A complex array comes as [..., 2], for view_as_complex.
/// A file that is missing, cut short or corrupt, or that has any other dtype that spool lacks,
/// throws a FileError before the tensor is allocated.
Tensor load_npy(const std::string& path);

struct NpzOptions {
  bool compressed = false;
};
/// A zip archive of such files, as numpy.savez writes it. It too is replaced all at once.
void save_npz(const std::string& path, const TensorMap& tensors, NpzOptions options = {});

struct NpzLimits {
  int64_t max_bytes = int64_t{1} << 33;  ///< of all the members, unpacked
  int64_t max_members = 100000;
};
/// Plain or compressed. An archive past a limit is refused before any of it is unpacked.
TensorMap load_npz(const std::string& path, NpzLimits limits = {});

}  // namespace spool
