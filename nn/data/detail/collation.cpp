#include <spool/autograd/guards.h>
#include <spool/core/random.h>
#include <spool/nn/data/detail/collation.h>
#include <spool/ops/sequences/sequence_edit.h>
#include <spool/ops/shapes/copies.h>
#include <spool/ops/shapes/joins.h>
#include <spool/ops/shapes/views.h>

#include <algorithm>
#include <exception>

namespace spool {

nn::SampleError::SampleError(int64_t sample, const std::string& cause)
    : Error(fmt::format("DataLoader: sample {}: {}", sample, cause)), sample_(sample) {}

namespace detail {
namespace {

void require_like_first(const Tensor& field, const Tensor& first, size_t index, bool is_ragged,
                        int64_t first_sample) {
  if (!field.defined()) throw ValueError("field {} is undefined", index);
  if (is_ragged && field.rank() == 0)
    throw ShapeError("field {} is ragged, but has no rows", index);
  const int from = is_ragged ? 1 : 0;
  if (field.dtype() == first.dtype() && field.lod().levels() == first.lod().levels() &&
      field.shape().between(from, field.rank()) == first.shape().between(from, first.rank()))
    return;
  throw ShapeError("field {} is {} {} with {} LoD levels, but in sample {} it is {} {} with {}.{}",
                   index, field.dtype(), field.shape(), field.lod().levels(), first_sample,
                   first.dtype(), first.shape(), first.lod().levels(),
                   is_ragged || field.shape() == first.shape()
                       ? ""
                       : fmt::format(" For sequences, pass .ragged = {{{}}}.", index));
}

}  // namespace

std::vector<Tensor> load_batch(const Samples& data, const BatchOrder& order,
                               const std::vector<int>& ragged, const std::atomic<bool>& unwanted) {
  const NoGrad untracked;
  const UseDevice on_cpu{Device()};
  std::vector<Inputs> columns(data.fields);
  const auto is_ragged = [&](size_t field) {
    const Tensor& first = columns[field][0];
    return std::ranges::count(ragged, field) > 0 || (first.defined() && !first.lod().empty());
  };

  for (int64_t position = order.position; const int64_t sample : order.samples) {
    if (unwanted) return {};
    Generator generator(seed_at({order.seed, static_cast<uint64_t>(position++)}));
    const UseGenerator own_stream(generator);
    try {
      for (size_t i = 0; const Tensor& field : data.get(sample)) {
        // A copy, since the next get() may fill the same tensor again.
        columns[i].push_back(field.defined() ? clone(field) : field);
        require_like_first(field, columns[i][0], i, is_ragged(i), order.samples[0]);
        ++i;
      }
    } catch (const std::exception& error) {
      std::throw_with_nested(nn::SampleError(sample, error.what()));
    } catch (...) {
      std::throw_with_nested(nn::SampleError(sample, "get() threw what is no std::exception"));
    }
  }

  std::vector<Tensor> batch;
  for (size_t i = 0; i < columns.size(); ++i) {
    Tensor& joined =
        batch.emplace_back(is_ragged(i) ? from_sequences(columns[i]) : stack(columns[i]));
    if (order.is_empty)
      joined = is_ragged(i) ? select_sequences(joined, arange(0)) : slice(joined, 0, 0, 0);
  }
  return batch;
}

}  // namespace detail
}  // namespace spool
