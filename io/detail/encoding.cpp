#include <spool/core/kernels/primitives/copy.h>
#include <spool/core/system/detail/process.h>
#include <spool/io/detail/encoding.h>

#include <algorithm>
#include <array>
#include <cstring>

namespace spool::detail {
namespace {

// From the last element to the first, so that none is overwritten before it is read.
template <class Stored, class Held>
void widen_in_place(std::byte* data, int64_t count) {
  for (int64_t i = count; i-- > 0;) {
    Stored stored;
    std::memcpy(&stored, data + i * sizeof(Stored), sizeof(Stored));
    const auto held = static_cast<Held>(stored);  // NOLINT(bugprone-signed-char-misuse)
    std::memcpy(data + i * sizeof(Held), &held, sizeof(Held));
  }
}

template <class Stored, class Held = Stored>
constexpr Encoding encoding_for(std::string_view safetensors, std::string_view npy, int idx = -1) {
  Encoding encoding{safetensors, npy, idx, sizeof(Stored), dtype_of<Held>, nullptr};
  if constexpr (!std::same_as<Stored, Held>) encoding.widen = widen_in_place<Stored, Held>;
  return encoding;
}

// The first of each dtype is the one that it is saved in.
constexpr std::array known_encodings = {
    encoding_for<float>("F32", "f4", 0x0D),
    encoding_for<double>("F64", "f8", 0x0E),
    encoding_for<int32_t>("I32", "i4", 0x0C),
    encoding_for<int64_t>("I64", "i8"),
    encoding_for<uint8_t>("U8", "u1", 0x08),
    encoding_for<uint8_t, bool>("BOOL", "b1"),  // a file's byte may be neither 0 nor 1
    Encoding{"F16", "f2", -1, 2, DType::f16, nullptr},
    Encoding{"BF16", "", -1, 2, DType::bf16, nullptr},
    encoding_for<int8_t, int32_t>("I8", "i1", 0x09),
    encoding_for<int16_t, int32_t>("I16", "i2", 0x0B),
    encoding_for<uint16_t, int32_t>("U16", "u2"),
    encoding_for<uint32_t, int64_t>("U32", "u4"),
};

void ask_for_pages(const Array& dense) {
  ask_for_pages_now(dense.reached(Access::expose).bytes(), dense.numel() * size_of(dense.dtype()));
}

template <class Key>
const Encoding* find_encoding(Key Encoding::* field, Key key) {
  const auto found = std::ranges::find(known_encodings, key, field);
  return found == known_encodings.end() ? nullptr : &*found;
}

}  // namespace

std::optional<int64_t> Encoding::bytes(const Shape& shape) const {
  // The other axes of an empty shape count too: their product is a stride.
  int64_t held = size_of(arithmetic_dtype(dtype));
  for (const int64_t size : shape) {
    if (__builtin_mul_overflow(held, std::max<int64_t>(size, 1), &held)) return std::nullopt;
  }
  return shape.numel() * width;
}

const Encoding* safetensors_encoding(std::string_view name) {
  return find_encoding(&Encoding::safetensors, name);
}

const Encoding* npy_encoding(std::string_view name) {
  return name.empty() ? nullptr : find_encoding(&Encoding::npy, name);
}

const Encoding* idx_encoding(int code) { return find_encoding(&Encoding::idx, code); }

const Encoding& encoding_of(DType dtype) { return *find_encoding(&Encoding::dtype, dtype); }

void read_elements(const Array& array, const Encoding& encoding, std::endian order,
                   FunctionRef<void(std::span<std::byte>)> read) {
  if (array.dtype() != encoding.dtype) {
    constexpr int64_t piece = int64_t{1} << 16;
    for (int64_t done = 0; done < array.numel(); done += piece) {
      const Array part({std::min(piece, array.numel() - done)}, encoding.dtype);
      const Array place = array.view(part.shape(), {1}, done);
      read_elements(part, encoding, order, read);
      ask_for_pages(place);
      kernels::copy(place, part);
    }
    return;
  }
  const std::span<std::byte> stored(array.reached(Access::expose).bytes(),
                                    array.numel() * encoding.width);
  read(stored);
  if (order != std::endian::native && encoding.width > 1) {
    for (size_t i = 0; i < stored.size(); i += encoding.width)
      std::ranges::reverse(stored.subspan(i, encoding.width));
  }
  if (encoding.widen) encoding.widen(array.bytes(), array.numel());
}

Tensor loaded(const Array& values, const Lod& lod) {
  const bool fits = values.dtype() != DType::f64 || has_float64(default_device());
  return Tensor(fits ? kernels::move_to(values, default_device()) : values, lod);
}

void write_elements(ByteSink write, const Array& array) {
  constexpr int64_t piece = int64_t{1} << 18;
  if ((array.is_row_major() && array.device().is_cpu()) || array.numel() <= piece) {
    const Array packed = kernels::move_to(kernels::contiguous(array), Device());
    write(
        std::span(packed.reached(Access::read).bytes(), packed.numel() * size_of(packed.dtype())));
  } else if (const int64_t rows = array.size(0); rows == 1) {
    write_elements(write, array.select(0, 0));
  } else {
    write_elements(write, array.slice(0, 0, rows / 2));
    write_elements(write, array.slice(0, rows / 2, rows - rows / 2));
  }
}

}  // namespace spool::detail
