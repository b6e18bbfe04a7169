#include <spool/core/parallel.h>
#include <spool/nn/data/data_loader.h>
#include <spool/nn/data/detail/collation.h>
#include <spool/nn/data/detail/prefetcher.h>
#include <spool/nn/detail/options.h>
#include <spool/nn/detail/state_reader.h>
#include <spool/nn/move_mark.h>
#include <spool/ops/random/random.h>
#include <spool/ops/random/sampling.h>
#include <spool/ops/sequences/sequence_edit.h>
#include <spool/ops/shapes/copies.h>
#include <spool/ops/shapes/indexing.h>
#include <spool/ops/shapes/views.h>

#include <fmt/format.h>

#include <algorithm>
#include <bit>
#include <cmath>

namespace spool::nn {
namespace {

int64_t count_samples(const Tensor& tensor) {
  if (tensor.rank() == 0) throw ShapeError("DataLoader: a tensor of shape [] has no rows");
  return tensor.lod().empty() ? tensor.size(0) : tensor.lod().sequences(0);
}

std::string describe_samples(const Tensor& tensor) {
  return fmt::format("{} has {} {}", tensor.shape(), count_samples(tensor),
                     tensor.lod().empty() ? "rows" : "sequences");
}

LoaderOptions checked_loader_options(LoaderOptions options, size_t fields) {
  if (options.batch_size < 1)
    throw ValueError("DataLoader: the batch size is {}; it must be at least 1", options.batch_size);
  if (options.workers < 0 || options.workers > max_threads) {
    throw ValueError("DataLoader: workers is {}; it must be in 0 .. {}", options.workers,
                     max_threads);
  }
  detail::check_count("DataLoader", "prefetch", options.prefetch, 1);
  for (const int field : options.ragged) {
    if (field < 0 || std::cmp_greater_equal(field, fields))
      throw IndexError("DataLoader: there is no field {} among {} to be ragged", field, fields);
  }
  return options;
}

// What a saved position knows of the weights or the lengths.
int64_t fingerprint(const Tensor& values) {
  uint64_t bits = 0;
  for (const double value : values.data<double>())
    bits = detail::seed_at({bits, std::bit_cast<uint64_t>(value)});
  return static_cast<int64_t>(bits);
}

// A short last batch keeps its place and its random samples, so drop_last favours no length.
Tensor bucketed(const Tensor& order, const Tensor& lengths, int64_t batch_size, bool is_random) {
  constexpr int64_t batches_in_a_run = 50;
  std::vector<int64_t> samples = order.to_vector<int64_t>();
  const int64_t batches = order.numel() / batch_size;
  const int64_t end = is_random ? batches * batch_size : order.numel();
  const int64_t run = is_random ? std::min(batches, batches_in_a_run) * batch_size : end;
  const auto length_of = [all = lengths.data<double>()](int64_t sample) { return all[sample]; };
  for (int64_t first = 0; first < end; first += run) {
    std::ranges::stable_sort(std::span(samples).subspan(first, std::min(run, end - first)), {},
                             length_of);
  }
  const Tensor sorted = from_vector(samples);
  if (is_random && batches > 0) {
    Tensor whole = reshape(slice(sorted, 0, 0, end), {batches, batch_size});
    whole.assign(index_select(whole, 0, randperm(batches)));
  }
  return sorted;
}

// Where a rank's part of a batch lies in the epoch's order.
struct BatchPart {
  BatchPart(int64_t batch, int64_t batch_size, int64_t samples, int rank, int ranks)
      : batch_start(batch * batch_size),
        batch_count(std::min(batch_size, samples - batch_start)),
        start(batch_start + rank * (batch_count / ranks) +
              std::min<int64_t>(rank, batch_count % ranks)),
        count(batch_count / ranks + (rank < batch_count % ranks ? 1 : 0)) {}

  int64_t batch_start, batch_count, start, count;
};

}  // namespace

Batcher::Batcher(std::vector<Tensor> tensors, LoaderOptions options)
    : tensors_(std::move(tensors)),
      options_(checked_loader_options(std::move(options), tensors_.size())) {
  if (tensors_.empty()) throw ValueError("DataLoader: the list of tensors is empty");
  samples_ = count_samples(tensors_[0]);
  for (const Tensor& tensor : tensors_) {
    if (count_samples(tensor) != samples_) {
      throw ShapeError("DataLoader: the tensors need one count of samples, but {} and {}",
                       describe_samples(tensors_[0]), describe_samples(tensor));
    }
  }
  if (options_.shuffle) seed_ = detail::draw_seed();
}

Batcher::Batcher(LoaderOptions options, std::shared_ptr<const detail::Samples> dataset)
    : dataset_(std::move(dataset)),
      options_(checked_loader_options(std::move(options), dataset_->fields)),
      samples_(dataset_->count),
      seed_(detail::draw_seed()) {
  detail::check_count("DataLoader", "the dataset's size", samples_, 0);
}

void Batcher::require_not_moved() const {
  if (tensors_.empty() && !dataset_) detail::refuse_moved("DataLoader");
}

Tensor Batcher::checked_per_sample(std::string_view what, const Tensor& values) const {
  if (values.shape() != Shape{samples_}) {
    throw ShapeError("DataLoader: the {} are {}, but there are {} samples", what, values.shape(),
                     samples_);
  }
  const Tensor own = clone(cast(to(Tensor(values.array()), Device()), DType::f64));
  for (const double value : own.data<double>()) {
    if (!(value >= 0 && std::isfinite(value)))
      throw ValueError("DataLoader: one of the {} is {}; each must be finite and at least 0", what,
                       value);
  }
  return own;
}

void Batcher::sample_by_weight(const Tensor& weights) {
  const Tensor own = checked_per_sample("weights", weights);
  if (samples_ > 0 && std::ranges::max(own.data<double>()) == 0)
    throw ValueError("DataLoader: all the weights are 0");
  if (!options_.shuffle && !dataset_ && !weights_.defined()) seed_ = detail::draw_seed();
  weights_ = own;
}

void Batcher::bucket_by_length(const Tensor& lengths) {
  lengths_ = checked_per_sample("lengths", lengths);
}

int64_t Batcher::size() const {
  return options_.drop_last ? samples_ / options_.batch_size
                            : detail::divide_up(samples_, options_.batch_size);
}

void Batcher::shard(int rank, int ranks) {
  if (rank < 0 || rank >= ranks)
    throw ValueError("DataLoader: there is no rank {} among {} ranks", rank, ranks);
  rank_ = rank;
  ranks_ = ranks;
  share_ = 1.0 / ranks;
  prefetcher_ = {};
}

int64_t Batcher::elements() const {
  require_not_moved();
  int64_t count = 0;
  for (const Tensor& tensor : tensors_) count += tensor.numel();
  return count;
}

TensorMap Batcher::state_dict() const {
  using detail::integer_entry;
  TensorMap state = {{"seed", integer_entry(seed_)},
                     {"epoch", integer_entry(epoch_)},
                     {"batch", integer_entry(batch_)},
                     {"samples", integer_entry(samples_)},
                     {"elements", integer_entry(elements())},
                     {"batch_size", integer_entry(options_.batch_size)},
                     {"shuffle", integer_entry(options_.shuffle)},
                     {"drop_last", integer_entry(options_.drop_last)}};
  if (weights_.defined()) state["weights"] = integer_entry(fingerprint(weights_));
  if (lengths_.defined()) state["lengths"] = integer_entry(fingerprint(lengths_));
  return state;
}

void Batcher::load_state_dict(const TensorMap& state) {
  detail::StateReader reader(state);
  reader.expect("samples", samples_, "the data's count of samples");
  reader.expect("elements", elements(), "the data's count of elements");
  reader.expect("batch_size", options_.batch_size, "batch_size");
  reader.expect("shuffle", options_.shuffle, "shuffle");
  reader.expect("drop_last", options_.drop_last, "drop_last");
  if (weights_.defined()) reader.expect("weights", fingerprint(weights_), "the weights' checksum");
  if (lengths_.defined()) reader.expect("lengths", fingerprint(lengths_), "the lengths' checksum");
  const uint64_t seed = reader.bits("seed");
  const auto epoch = static_cast<int64_t>(reader.number("epoch"));
  const auto batch = static_cast<int64_t>(reader.number("batch"));
  if (batch > size())
    reader.fault(fmt::format("{} batches were done, but an epoch has {}", batch, size()));
  reader.finish();

  seed_ = seed;
  epoch_ = epoch;
  batch_ = batch;
  resuming_ = true;
  prefetcher_ = {};
  order_ = {};
}

// An epoch's order depends on the seed and the epoch's number alone.
void Batcher::draw_order() {
  Generator generator(seed_ + epoch_);
  const UseGenerator own_stream(generator);
  const UseDevice on_cpu{Device()};
  prefetcher_ = {};
  if (weights_.defined()) {
    order_ = multinomial(weights_, samples_, {.replacement = true});
  } else {
    order_ = options_.shuffle ? randperm(samples_) : arange(samples_);
  }
  if (lengths_.defined())
    order_ =
        bucketed(order_, lengths_, options_.batch_size, options_.shuffle || weights_.defined());
}

void Batcher::start_epoch() {
  require_not_moved();
  ++loops_;
  if (batch_ > 0 && !resuming_) {  // the last loop was left early
    ++epoch_;
    batch_ = 0;
  }
  resuming_ = false;
  draw_order();
}

bool Batcher::advance(Loop& loop, std::span<Tensor> batch) {
  if (loop.number != loops_) {
    if (loop.had_last_batch) return false;
    throw ValueError(
        "DataLoader: another loop over this loader began inside this one, and took its position. "
        "Give the inner loop a loader of its own, or a copy of this one.");
  }
  const bool more = next(batch);
  loop.had_last_batch = batch_ == size();
  return more;
}

bool Batcher::next(std::span<Tensor> batch) {
  require_not_moved();
  if (std::exchange(resuming_, false)) draw_order();  // loaded inside a loop
  if (!order_.defined()) return false;
  if (batch_ == size()) {
    ++epoch_;
    batch_ = 0;
    order_ = {};
    prefetcher_ = {};
    return false;
  }
  const BatchPart part(batch_, options_.batch_size, samples_, rank_, ranks_);
  if (dataset_) {
    const std::vector<Tensor> fields = fetch_from_dataset();
    for (size_t i = 0; i < batch.size(); ++i) batch[i] = to(fields[i], default_device());
  } else {
    const Tensor chosen = slice(order_, 0, part.start, part.start + part.count);
    for (size_t i = 0; i < batch.size(); ++i) {
      const Tensor& all = tensors_[i];
      batch[i] = all.lod().empty() ? index_select(all, 0, to(chosen, all.device()))
                                   : select_sequences(all, chosen);
    }
  }
  share_ = static_cast<double>(part.count) / static_cast<double>(part.batch_count);
  ++batch_;
  return true;
}

std::vector<Tensor> Batcher::fetch_from_dataset() try {
  if (prefetcher_.running && !prefetcher_.running->is_inherited())
    return prefetcher_.running->take();
  const auto make = [data = dataset_, owner = order_, order = order_.data<int64_t>(),
                     options = options_,
                     seed = detail::seed_at({seed_, static_cast<uint64_t>(epoch_)}), rank = rank_,
                     ranks = ranks_](int64_t batch, const std::atomic<bool>& unwanted) {
    const BatchPart part(batch, options.batch_size, data->count, rank, ranks);
    const int64_t start = part.count == 0 ? part.batch_start : part.start;
    const auto chosen = order.subspan(start, std::max<int64_t>(part.count, 1));
    return load_batch(*data, {{chosen.begin(), chosen.end()}, start, seed, part.count == 0},
                      options.ragged, unwanted);
  };
  if (options_.workers == 0) return make(batch_, false);
  const int64_t depth = std::min(options_.prefetch, size()) * options_.workers;
  // NOLINTNEXTLINE(modernize-make-shared): that takes no deleter
  prefetcher_.running.reset(new detail::Prefetcher(make, batch_, size(), options_.workers, depth),
                            [](const detail::Prefetcher* own) {
                              if (!own->is_inherited()) delete own;
                            });
  return prefetcher_.running->take();
} catch (...) {
  prefetcher_ = {};  // it has gone past the batch, which is not done
  throw;
}

}  // namespace spool::nn
