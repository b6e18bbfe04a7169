#include <spool/core/system/detail/atomic_file.h>
#include <spool/io/detail/input_file.h>
#include <spool/models/images/detail/codecs.h>
#include <spool/models/images/image_files.h>
#include <spool/ops/ops.h>

#include <algorithm>

namespace spool {

Tensor detail::room_for_pixels(int64_t height, int64_t width, int64_t channels) {
  if (height * width > models::max_image_pixels) {
    throw ValueError("it claims {} by {} pixels, and the limit is {} in all", width, height,
                     models::max_image_pixels);
  }
  return Tensor(Array({height, width, channels}, DType::u8));
}

std::string detail::ending_of(const std::string& path) {
  std::string ending = std::filesystem::path(path).extension();
  for (char& letter : ending)
    letter = static_cast<char>(std::tolower(static_cast<uint8_t>(letter)));
  return ending;
}

namespace models {
namespace {

// From 1 to 8, by Exif or else by XMP. A tag that is missing or broken leaves the picture as it is.
int orientation_of(const detail::DecodedImage& image) {
  const std::string& exif = image.exif;
  constexpr uint32_t orientation_tag = 0x112;
  const auto number = [&](size_t place, size_t width) {
    uint32_t value = 0;
    for (size_t i = 0; i < width && place + width <= exif.size(); ++i)
      value = value << 8 | static_cast<uint8_t>(exif[place + (exif[0] == 'M' ? i : width - 1 - i)]);
    return value;
  };
  const size_t list = number(4, 4);
  for (size_t i = 0; i < number(list, 2); ++i) {
    const size_t entry = list + 2 + 12 * i;
    if (number(entry, 2) == orientation_tag) return static_cast<int>(number(entry + 8, 2));
  }
  // It is an attribute or an element.
  constexpr std::string_view name = "tiff:Orientation";
  const size_t tag = image.xmp.find(name);
  if (tag == std::string::npos) return 1;
  const size_t digit = image.xmp.find_first_not_of(" \t\r\n=\"'>", tag + name.size());
  return digit == std::string::npos ? 1 : image.xmp[digit] - '0';
}

Tensor upright(Tensor image, int orientation) {
  if (orientation >= 5 && orientation <= 8) image = transpose(image, 1, 2);
  if (orientation == 2 || orientation == 3 || orientation == 6 || orientation == 7)
    image = flip(image, 2);
  if (orientation == 3 || orientation == 4 || orientation == 7 || orientation == 8)
    image = flip(image, 1);
  return image;
}

}  // namespace

Tensor load_image(const std::filesystem::path& path) try {
  detail::InputFile file("load_image", path);
  std::vector<uint8_t> bytes(std::min<int64_t>(file.remaining(), 3));
  file.read(std::as_writable_bytes(std::span(bytes)), "header");
  const bool is_png = bytes == std::vector<uint8_t>{0x89, 'P', 'N'};
  if (!is_png && bytes != std::vector<uint8_t>{0xFF, 0xD8, 0xFF})
    file.refuse_format(bytes.empty() ? "the file is empty" : "this is no JPEG and no PNG");
  bytes.resize(3 + file.remaining());
  file.read(std::as_writable_bytes(std::span(bytes).subspan(3)), "data");

  detail::DecodedImage image;
  try {
    image = is_png ? detail::decode_png(bytes) : detail::decode_jpeg(bytes);
  } catch (const ValueError& error) {
    file.refuse("{}", error.what());
  }
  const Tensor planes = upright(permute(image.pixels, {2, 0, 1}), orientation_of(image));
  return to(contiguous(planes).detach(), default_device());
} catch (const std::bad_alloc&) {
  detail::refuse_for_memory("load_image");
}

void save_image(const std::filesystem::path& path, const Tensor& image) {
  const std::string ending = detail::ending_of(path);
  if (ending != ".png" && ending != ".jpg" && ending != ".jpeg")
    throw ValueError("save_image: {:?} must end in .png, .jpg or .jpeg", path.string());
  if (image.dtype() != DType::u8) {
    throw DTypeError(
        "save_image: the image is {}, not uint8. For values in 0 .. 1, pass cast(round(255 * "
        "clamp(x, 0, 1)), DType::u8).",
        image.dtype());
  }
  const Tensor planes = image.rank() == 2 ? expand_dims(image, 0) : image;
  if (planes.rank() != 3 || (planes.size(0) != 1 && planes.size(0) != 3) || planes.numel() == 0)
    throw ShapeError("save_image: the image is {}, not [3 or 1, height, width] with pixels",
                     image.shape());
  const Tensor pixels = contiguous(permute(to(planes, Device()), {1, 2, 0}));
  const std::string bytes =
      ending == ".png" ? detail::encode_png(pixels) : detail::encode_jpeg(pixels);
  detail::AtomicFile file("save_image", path);
  file.write(bytes);
  file.commit();
}

}  // namespace models
}  // namespace spool
