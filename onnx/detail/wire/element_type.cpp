#include <spool/onnx/detail/wire/element_type.h>
#include <spool/onnx/detail/wire/schema.h>

#include <algorithm>
#include <array>

namespace spool::detail::onnx {
namespace {

struct ElementTypeRow {
  std::string_view name;
  std::string_view safetensors = {};
  int field = schema::Tensor::int32_data;
};

// In the order of their numbers.
constexpr auto element_type_rows = std::to_array<ElementTypeRow>({
    {"elements of no declared type"},
    {"float32", "F32", schema::Tensor::float_data},
    {"uint8", "U8"},
    {"int8", "I8"},
    {"uint16", "U16"},
    {"int16", "I16"},
    {"int32", "I32"},
    {"int64", "I64", schema::Tensor::int64_data},
    {"strings"},
    {"bool", "BOOL"},
    {"float16", "F16"},
    {"float64", "F64", schema::Tensor::double_data},
    {"uint32", "U32", schema::Tensor::uint64_data},
    {"uint64", "I64", schema::Tensor::uint64_data},  // the reader sees to it that they fit
    {"complex64"},
    {"complex128"},
    {"bfloat16", "BF16"},
    {"float8e4m3fn"},
    {"float8e4m3fnuz"},
    {"float8e5m2"},
    {"float8e5m2fnuz"},
    {"uint4"},
    {"int4"},
    {"float4e2m1"},
    {"float8e8m0"},
    {"uint2"},
    {"int2"},
});

}  // namespace

ElementType element_type(int64_t number) {
  if (number < 0 || number >= std::ssize(element_type_rows)) return {"elements of an unknown type"};
  const ElementTypeRow& row = element_type_rows[number];
  return {row.name, safetensors_encoding(row.safetensors), row.field};
}

int64_t element_type_number(DType dtype) {
  return std::ranges::find(element_type_rows, to_string(dtype), &ElementTypeRow::name) -
         element_type_rows.begin();
}

}  // namespace spool::detail::onnx
