#pragma once

#include <spool/autograd/tensor.h>

#include <span>
#include <string>

namespace spool::detail {

struct DecodedImage {
  Tensor pixels;     ///< uint8 [height, width, 3]
  std::string exif;  ///< from its TIFF header on, or empty
  std::string xmp = {};
};

// These throw a ValueError with the cause.
DecodedImage decode_jpeg(std::span<const uint8_t> file);
DecodedImage decode_png(std::span<const uint8_t> file);
/// The pixels are contiguous uint8 [height, width, 1 or 3].
std::string encode_jpeg(const Tensor& pixels);
std::string encode_png(const Tensor& pixels);

/// Uninitialized, and on the CPU. Refuses more than max_image_pixels.
Tensor room_for_pixels(int64_t height, int64_t width, int64_t channels);

/// In small letters, with its dot.
std::string ending_of(const std::string& path);

}  // namespace spool::detail
