#include <spool/core/kernels/gpu/driver.h>
#include <spool/core/kernels/gpu/expression.h>
#include <spool/core/kernels/gpu/source.h>

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

namespace spool::detail::kernels::gpu {
namespace {

std::string_view text_of(std::string_view file) {
  constexpr std::pair<std::string_view, std::string_view> files[] = {
#include <spool_kernels.inc>
  };
  return std::ranges::find(files, file, [](const auto& entry) { return entry.first; })->second;
}

std::string_view name_in_kernels(DType dtype) {
  switch (dtype) {
    case DType::f32: return "float";
    case DType::f64: return "double";
    case DType::i32: return "int";
    case DType::i64: return "i64";
    case DType::f16:
    case DType::bf16: return "u16";
    case DType::u8:
    case DType::boolean: break;
  }
  return "u8";
}

// As detail::convert does it.
std::string print_conversion(DType from, DType to) {
  if (from != to && is_16_bit(from)) return fmt::format("from_{}((u32)(x))", from);
  if (from != to && is_16_bit(to)) return fmt::format("to_{}(x)", to);
  if (to == DType::boolean) return "(R)((x) != 0)";
  return is_floating(from) && !is_floating(to) ? "(R)truncated(x)" : "(R)(x)";
}

Formula combining(Reducer reducer) {
  switch (reducer) {
    case Reducer::sum:
    case Reducer::dot:
    case Reducer::chain: return Formula::add;
    case Reducer::product: return Formula::multiply;
    case Reducer::max: return Formula::maximum;
    case Reducer::min: break;
  }
  return Formula::minimum;
}

}  // namespace

std::string print_identity(Reducer reducer, DType dtype) {
  return dispatch(dtype, [&]<class T>() -> std::string {
    const T value = identity<T>(reducer);
    if constexpr (std::floating_point<T>) {
      return std::isinf(value) ? fmt::format("{}INFINITY", value < 0 ? "-" : "")
                               : fmt::format("{}", value);
    } else {
      return fmt::format("{:#x}UL", static_cast<uint64_t>(value));
    }
  });
}

std::string print_source(const Variant& variant, bool has_float64) {
  std::string source;
  const auto define = [&](std::string_view name, const auto& value) {
    source += fmt::format("#define {} {}\n", name, value);
  };
  const DType type = is_16_bit(variant.type) ? DType::i64 : variant.type;
  define("GROUP", group_size);
  define("RANK", variant.rank);
  define("IS_HUGE", variant.is_huge ? 1 : 0);
  define("HAS_FLOAT64", has_float64 ? 1 : 0);
  define("FLOATING", is_floating(type) ? 1 : 0);
  define("T", name_in_kernels(variant.type));
  define("A", name_in_kernels(arithmetic_type(type)));
  define("R", name_in_kernels(variant.result));
  define("RESULT(x)", print_conversion(variant.type, variant.result));
  define("IDENTITY", "(A)" + print_identity(variant.reducer, type));
  define("COMBINED", print_formula(combining(variant.reducer), type).text);
  define("SEEKS_MAX", variant.reducer == Reducer::max ? 1 : 0);

  const auto [expression, count] =
      variant.formula ? print_formula(*variant.formula, type) : PrintedFormula{"x0", 1};
  std::string inputs;
  for (size_t i = 0; i < count; ++i)
    inputs +=
        fmt::format(" each({}, x{})", variant.formula == Formula::where && i == 2 ? "u8" : "T", i);
  define("FORMULA", expression);
  define("FOR_INPUTS(each)", inputs);
  define("PARAMETERS", variant.parameters);
  define("BODY", variant.body);

  source += text_of("prelude");
  source += text_of("arithmetic");
  if (is_16_bit(variant.type) || is_16_bit(variant.result)) source += text_of("float16");
  return source += text_of(variant.file);
}

}  // namespace spool::detail::kernels::gpu
