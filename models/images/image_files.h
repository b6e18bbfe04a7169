#pragma once

#include <spool/autograd/tensor.h>

#include <filesystem>

namespace spool::models {

/// The most pixels in a picture that load_image takes.
inline constexpr int64_t max_image_pixels = int64_t{1} << 27;

/// A JPEG or a PNG, whatever its name, as uint8 [3, height, width], turned upright by its EXIF tag.
/// Grey is repeated, alpha is dropped, and 16 bits become 8. A file that is cut short or corrupt is
/// a FileError.
Tensor load_image(const std::filesystem::path& path);

/// uint8 [3, height, width], or for grey [1, height, width] or [height, width]. The name's ending,
/// .png, .jpg or .jpeg, chooses the format. The file is replaced all at once.
void save_image(const std::filesystem::path& path, const Tensor& image);

}  // namespace spool::models
