#include <spool/models/images/detail/codecs.h>
#include <spool/ops/ops.h>

#include <cstdio>
#include <memory>

// clang-format off
#include <jpeglib.h>
#include <jerror.h>
// clang-format on

namespace spool::detail {
namespace {

// libjpeg holds all that it allocates in its state, so an exception may pass through it.
[[noreturn]] void refuse_jpeg(j_common_ptr state) {
  if (state->err->msg_code == JWRN_JPEG_EOF) throw ValueError("the JPEG is cut short");
  std::array<char, JMSG_LENGTH_MAX> message{};
  state->err->format_message(state, message.data());
  throw ValueError("JPEG: {}", message.data());
}

// It would go on with grey for what is missing.
void refuse_lost_data(j_common_ptr state, int level) {
  const int code = state->err->msg_code;
  if (level < 0 && code != JWRN_EXTRANEOUS_DATA && code != JWRN_JFIF_MAJOR &&
      code != JWRN_ADOBE_XFORM && code != JWRN_NOT_SEQUENTIAL)
    refuse_jpeg(state);
}

template <class State>
struct Jpeg : State, Pinned {
  Jpeg() : State() {
    this->err = jpeg_std_error(&errors);
    errors.error_exit = refuse_jpeg;
    errors.emit_message = refuse_lost_data;
  }
  ~Jpeg() { jpeg_destroy(reinterpret_cast<j_common_ptr>(static_cast<State*>(this))); }

  jpeg_error_mgr errors{};
};

}  // namespace

DecodedImage decode_jpeg(std::span<const uint8_t> file) {
  constexpr std::string_view exif_mark("Exif\0\0", 6);
  Jpeg<jpeg_decompress_struct> state;
  jpeg_create_decompress(&state);
  jpeg_mem_src(&state, file.data(), file.size());
  jpeg_save_markers(&state, JPEG_APP0 + 1, 0xFFFF);
  jpeg_read_header(&state, TRUE);

  const bool is_ink = state.num_components == 4;
  state.out_color_space = is_ink ? JCS_CMYK : JCS_RGB;
  DecodedImage image = {room_for_pixels(state.image_height, state.image_width, is_ink ? 4 : 3), ""};
  for (auto* marker = state.marker_list; marker; marker = marker->next) {
    const std::string_view data(reinterpret_cast<const char*>(marker->data), marker->data_length);
    if (data.starts_with(exif_mark) && image.exif.empty())
      image.exif = data.substr(exif_mark.size());
    if (data.starts_with("http://ns.adobe.com/xap/1.0/")) image.xmp = data;
  }
  jpeg_start_decompress(&state);
  uint8_t* row = image.pixels.mutable_data<uint8_t>().data();
  for (; state.output_scanline < state.output_height;
       row += state.output_width * state.output_components)
    jpeg_read_scanlines(&state, &row, 1);
  if (is_ink) {  // which is stored inverted
    const Tensor light = cast(image.pixels, DType::f32);
    image.pixels =
        cast(round(light[{ellipsis, Slice{0, 3}}] * light[{ellipsis, Slice{3}}] / 255), DType::u8);
  }
  return image;
}

std::string encode_jpeg(const Tensor& pixels) {
  constexpr int quality = 95;
  // The library leaves the buffer that it has grown to the caller.
  struct Buffer {
    uint8_t* bytes = nullptr;
    unsigned long size = 0;
  } buffer;
  const std::unique_ptr<Buffer, void (*)(Buffer*)> owner(
      &buffer, [](Buffer* own) { std::free(own->bytes); });
  Jpeg<jpeg_compress_struct> state;
  jpeg_create_compress(&state);
  jpeg_mem_dest(&state, &buffer.bytes, &buffer.size);
  state.image_height = pixels.size(0);
  state.image_width = pixels.size(1);
  state.input_components = static_cast<int>(pixels.size(2));
  state.in_color_space = pixels.size(2) == 1 ? JCS_GRAYSCALE : JCS_RGB;
  jpeg_set_defaults(&state);
  jpeg_set_quality(&state, quality, TRUE);
  jpeg_start_compress(&state, TRUE);
  auto* row = const_cast<uint8_t*>(pixels.data<uint8_t>().data());
  for (; state.next_scanline < state.image_height; row += pixels.size(1) * pixels.size(2))
    jpeg_write_scanlines(&state, &row, 1);
  jpeg_finish_compress(&state);
  return {buffer.bytes, buffer.bytes + buffer.size};
}

}  // namespace spool::detail
