#pragma once

#include <spool/ops/shapes/factories.h>

#include <array>
#include <functional>
#include <memory>
#include <tuple>
#include <vector>

namespace spool::nn {

/// Samples that are made or read one at a time. get(i) returns a Tensor, or a pair, tuple or array
/// of Tensors and numbers: the sample's *fields*. An integer becomes int64, and a floating number
/// float32. With workers, several threads call get() at once.
template <class D>
concept Dataset = requires(D& data, int64_t index) {
  { data.size() } -> std::convertible_to<int64_t>;
  data.get(index);
};

/// A dataset's get() threw, or its sample does not fit the batch. The cause is nested in it.
class SampleError : public Error {
 public:
  SampleError(int64_t sample, const std::string& cause);
  /// The number that get() was given.
  int64_t sample() const { return sample_; }

 private:
  int64_t sample_;
};

}  // namespace spool::nn

namespace spool::detail {

/// A Dataset without its type.
struct Samples {
  int64_t count;
  size_t fields;
  std::function<std::vector<Tensor>(int64_t)> get;
};

inline Tensor as_field(const Tensor& tensor) { return tensor; }
inline Tensor as_field(Scalar number) {
  return full({}, number,
              is_floating(number.dtype())  ? DType::f32
              : is_integer(number.dtype()) ? DType::i64
                                           : DType::boolean);
}

template <class Sample>
auto as_fields(const Sample& sample) {
  if constexpr (std::same_as<Sample, Tensor>) {
    return std::array{sample};
  } else {
    return std::apply([](const auto&... each) { return std::array{as_field(each)...}; }, sample);
  }
}

template <nn::Dataset D>
inline constexpr size_t field_count =
    std::tuple_size_v<decltype(as_fields(std::declval<D&>().get(int64_t())))>;

/// It refers to a named dataset, and owns a temporary one.
template <class D>
std::shared_ptr<const Samples> as_samples(D&& data) {
  const auto count = static_cast<int64_t>(data.size());
  const auto held = std::make_shared<std::tuple<D>>(std::forward<D>(data));
  return std::make_shared<const Samples>(
      Samples{count, field_count<D>, [held](int64_t index) {
                const auto fields = as_fields(std::get<0>(*held).get(index));
                return std::vector<Tensor>(fields.begin(), fields.end());
              }});
}

}  // namespace spool::detail
