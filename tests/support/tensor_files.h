#pragma once

// Tensor files made by hand, apart from the library's writers.

#include <algorithm>
#include <bit>

#include "support/testing.h"

namespace testing {

inline constexpr std::array every_dtype = {DType::f32, DType::f64, DType::i32,
                                           DType::i64, DType::u8,  DType::boolean};

template <class T>
std::string raw_bytes(const std::vector<T>& numbers, std::endian order = std::endian::little) {
  std::string bytes;
  for (const T number : numbers) {
    auto one = std::bit_cast<std::array<char, sizeof(T)>>(number);
    if (order != std::endian::native) std::ranges::reverse(one);
    bytes.append(one.data(), one.size());
  }
  return bytes;
}

inline std::string safetensors_bytes(const std::string& header, const std::string& data = "") {
  return raw_bytes<uint64_t>({header.size()}) + header + data;
}

inline std::string npy_bytes(const std::string& header, const std::string& data = "",
                             char version = 1) {
  const std::string length = raw_bytes<uint64_t>({header.size()}).substr(0, version == 1 ? 2 : 4);
  return std::string("\x93NUMPY") + version + '\0' + length + header + data;
}

inline std::string npy_dictionary(const std::string& descr, const std::string& shape,
                                  bool fortran_order = false) {
  return fmt::format("{{'descr': '{}', 'fortran_order': {}, 'shape': ({}), }}\n", descr,
                     fortran_order ? "True" : "False", shape);
}

inline std::string idx_bytes(char type, const std::vector<uint32_t>& sizes,
                             const std::string& data = "") {
  return std::string{0, 0, type, static_cast<char>(sizes.size())} +
         raw_bytes(sizes, std::endian::big) + data;
}

/// Whether `load` refuses these bytes by the file's name and a cause, with no large allocation.
inline bool refuses_file(const std::function<void(const std::string&)>& load,
                         const std::string& bytes, std::vector<std::string> cause = {}) {
  const TemporaryFolder folder;
  const std::string path = folder.write("bad", bytes);
  cause.push_back(path);
  reset_peak_memory();
  const int64_t before = memory_use().peak;
  return refuses<FileError>([&] { load(path); }, cause) && memory_use().peak - before < 65536;
}

}  // namespace testing
