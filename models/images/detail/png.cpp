#include <spool/models/images/detail/codecs.h>

#include <png.h>

#include <algorithm>

namespace spool::detail {
namespace {

// libpng holds all that it allocates in its state, so an exception may pass through it.
[[noreturn]] void refuse_png(png_struct* /*state*/, const char* message) {
  throw ValueError("PNG: {:?}", message);
}

void ignore_warning(png_struct* /*state*/, const char* /*message*/) {}

void take_bytes(png_struct* state, uint8_t* to, size_t count) {
  auto& rest = *static_cast<std::span<const uint8_t>*>(png_get_io_ptr(state));
  if (count > rest.size()) throw ValueError("the PNG is cut short");
  std::ranges::copy(rest.first(count), to);
  rest = rest.subspan(count);
}

struct PngReader : Pinned {
  PngReader() {
    if (!info) throw std::bad_alloc();
  }
  ~PngReader() { png_destroy_read_struct(&state, &info, nullptr); }

  png_struct* state =
      png_create_read_struct(PNG_LIBPNG_VER_STRING, nullptr, refuse_png, ignore_warning);
  png_info* info = png_create_info_struct(state);
};

}  // namespace

DecodedImage decode_png(std::span<const uint8_t> file) {
  const PngReader reader;
  const auto& [state, info] = reader;
  png_set_read_fn(state, &file, take_bytes);
  png_set_user_limits(state, PNG_UINT_31_MAX, PNG_UINT_31_MAX);
  png_read_info(state, info);
  const int64_t height = png_get_image_height(state, info);
  const int64_t width = png_get_image_width(state, info);
  DecodedImage image = {room_for_pixels(height, width, 3), ""};

  png_set_expand(state);
  png_set_strip_16(state);
  png_set_strip_alpha(state);
  png_set_gray_to_rgb(state);
  const int passes = png_set_interlace_handling(state);
  png_read_update_info(state, info);
  uint8_t* pixels = image.pixels.mutable_data<uint8_t>().data();
  for (int64_t row = 0; row < passes * height; ++row)
    png_read_row(state, pixels + row % height * width * 3, nullptr);
  png_read_end(state, info);
  png_textp texts = nullptr;
  for (int i = png_get_text(state, info, &texts, nullptr); i-- > 0;) {
    if (std::string_view(texts[i].key) == "XML:com.adobe.xmp") image.xmp = texts[i].text;
  }

  uint8_t* exif = nullptr;
  if (uint32_t size = 0; png_get_eXIf_1(state, info, &size, &exif) != 0)
    image.exif.assign(exif, exif + size);
  return image;
}

std::string encode_png(const Tensor& pixels) {
  png_image image{};
  image.version = PNG_IMAGE_VERSION;
  image.height = pixels.size(0);
  image.width = pixels.size(1);
  image.format = pixels.size(2) == 1 ? PNG_FORMAT_GRAY : PNG_FORMAT_RGB;
  png_alloc_size_t size = PNG_IMAGE_PNG_SIZE_MAX(image);
  std::string file(size, '\0');
  if (png_image_write_to_memory(&image, file.data(), &size, 0, pixels.data<uint8_t>().data(), 0,
                                nullptr) == 0)
    throw ValueError("PNG: {}", image.message);
  file.resize(size);
  return file;
}

}  // namespace spool::detail
