#include <spool/core/base/error.h>
#include <spool/core/dtype.h>

#include <ostream>

namespace spool {

std::string_view to_string(DType dtype) {
  switch (dtype) {
    case DType::f32: return "float32";
    case DType::f64: return "float64";
    case DType::i32: return "int32";
    case DType::i64: return "int64";
    case DType::u8: return "uint8";
    case DType::f16: return "float16";
    case DType::bf16: return "bfloat16";
    case DType::boolean: break;
  }
  return "bool";
}

std::ostream& operator<<(std::ostream& stream, DType dtype) { return stream << to_string(dtype); }

void detail::refuse_as_not_floating(DType dtype) {
  throw DTypeError("this function takes float32 or float64, not {}", dtype);
}

DType promote(DType a, DType b) {
  using enum DType;
  if (a != b && detail::is_16_bit(a) && detail::is_16_bit(b)) return f32;
  for (const DType widest : {f64, f32, f16, bf16, i64, i32, u8}) {
    if (a == widest || b == widest) return widest;
  }
  return DType::boolean;
}

}  // namespace spool
