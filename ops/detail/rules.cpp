#include <spool/autograd/detail/placement.h>
#include <spool/core/kernels/primitives/copy.h>
#include <spool/core/kernels/primitives/index.h>
#include <spool/core/kernels/primitives/map.h>
#include <spool/ops/detail/rules.h>
#include <spool/ops/reducing/reductions.h>
#include <spool/ops/shapes/copies.h>

#include <limits>

namespace spool::detail {
namespace {

int kind_of(DType dtype) { return is_floating(dtype) ? 2 : is_integer(dtype) ? 1 : 0; }

int standing_of(const Operand& operand) {
  return !operand.is_tensor() ? 0 : operand.tensor().rank() == 0 ? 1 : 2;
}

int64_t lowest_of(DType dtype) { return dtype == DType::i32 ? INT32_MIN : 0; }
int64_t count_values(DType dtype) { return int64_t{1} << 8 * size_of(dtype); }

template <DType Narrow>
[[noreturn]] void refuse_unfit(const kernels::CheckFailure& failure, int64_t above_lowest) {
  throw ValueError(
      "{}: the result would hold {}, which {} cannot. Use cast(x, DType::i64) first.", failure.op,
      static_cast<int64_t>(static_cast<uint64_t>(above_lowest) + lowest_of(Narrow)), Narrow);
}

}  // namespace

DType common_dtype(const Operand& a, const Operand& b) {
  const DType first = a.dtype();
  const DType second = b.dtype();
  if (first == second) return first;
  const bool widest_wins = is_floating(first) && !is_16_bit(first) && !is_16_bit(second);
  if (widest_wins || kind_of(first) != kind_of(second) || standing_of(a) == standing_of(b))
    return promote(first, second);
  return standing_of(a) > standing_of(b) ? first : second;
}

Tensor to_tensor(const Operand& operand, DType dtype) {
  if (operand.is_tensor()) return cast(operand.tensor(), dtype);
  return Tensor(kernels::number(operand.number(), dtype));
}

bool may_wrap(const Operand& operand, DType dtype) {
  if (dtype != DType::u8 && dtype != DType::i32) return false;
  if (operand.is_tensor()) return size_of(operand.dtype()) > size_of(dtype);
  const auto number = operand.number().to<int64_t>();
  return number < lowest_of(dtype) || number >= lowest_of(dtype) + count_values(dtype);
}

Tensor narrowed(std::string_view op, const Tensor& x, DType dtype) {
  const Array above_lowest = kernels::map(kernels::Formula::subtract, cast(x, DType::i64).array(),
                                          kernels::number(lowest_of(dtype), DType::i64));
  kernels::check(above_lowest,
                 {count_values(dtype),
                  {dtype == DType::u8 ? refuse_unfit<DType::u8> : refuse_unfit<DType::i32>, op}});
  return cast(x, dtype);
}

Tensor to_floating(const Tensor& x) { return cast(x, floating(x.dtype())); }

Tensor in_float32(const Tensor& x, FunctionRef<Tensor(const Tensor&)> op) {
  return cast(op(cast(x, DType::f32)), x.dtype());
}

Inputs promote_all(std::string_view op, const Inputs& tensors) {
  DType dtype = DType::boolean;
  bool on_cpu = true;
  for (const Tensor& tensor : tensors) {
    require_defined(op, tensor);
    dtype = promote(dtype, tensor.dtype());
    on_cpu &= tensor.device().is_cpu();
  }
  Inputs promoted;
  for (const Tensor& tensor : tensors) promoted.push_back(cast(tensor, dtype));
  if (on_cpu) return promoted;
  const Device device = common_device(op, {tensors.data(), tensors.size()});
  for (Tensor& tensor : promoted) tensor = to(tensor, device);
  return promoted;
}

void require_defined(std::string_view op, const Operand& operand) {
  if (operand.is_tensor() && !operand.tensor().defined()) {
    throw ValueError(
        "{}: an operand is undefined: it was never given a value, or it is the grad() "
        "of a tensor that no backward pass has reached",
        op);
  }
}

void require_floating(std::string_view op, const Tensor& x) {
  require_defined(op, x);
  if (!is_floating(x.dtype())) {
    throw DTypeError("{}: the tensor is {}, not floating. Use cast(x, DType::f32).", op, x.dtype());
  }
}

Tensor checked_where(const Tensor& is_valid, const Tensor& x, std::string_view message) {
  if (is_mapping) return where(is_valid, x, std::numeric_limits<double>::quiet_NaN());
  refuse_any(!is_valid, message);
  return x;
}

void refuse_any(const Tensor& is_wrong, std::string_view message) {
  const auto raise = [](const kernels::CheckFailure& failure, int64_t /*number*/) {
    throw ValueError("{}", failure.op);
  };
  kernels::check(cast(any(is_wrong), DType::i64).array(), {1, {raise, message}});
}

Lod paired_lod(std::string_view op, const Lod& a, const Lod& b) {
  if (a.empty()) return b;
  if (b.empty() || a == b) return a;
  throw LodError(
      "{}: the operands' rows are paired up, but their LoDs differ: {} and {}.\nIf that "
      "is meant, give one the other's LoD with with_lod().",
      op, a, b);
}

Lod broadcast_lod(std::string_view op, const Inputs& operands, const Shape& shape) {
  Lod lod;
  for (const Tensor& operand : operands) {
    if (operand.lod().empty() || operand.rank() != shape.rank() || operand.size(0) != shape[0])
      continue;
    lod = paired_lod(op, lod, operand.lod());
  }
  return lod;
}

}  // namespace spool::detail
