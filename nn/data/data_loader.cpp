#include <spool/core/parallel.h>
#include <spool/nn/data/data_loader.h>
#include <spool/nn/detail/state_reader.h>
#include <spool/nn/move_mark.h>
#include <spool/ops/factories.h>
#include <spool/ops/indexing.h>
#include <spool/ops/random.h>
#include <spool/ops/sequence_edit.h>
#include <spool/ops/views.h>

#include <fmt/format.h>

#include <algorithm>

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

}  // namespace

Batcher::Batcher(std::vector<Tensor> tensors, LoaderOptions options)
    : tensors_(std::move(tensors)), options_(options) {
  if (tensors_.empty()) throw ValueError("DataLoader: the list of tensors is empty");
  if (options.batch_size < 1)
    throw ValueError("DataLoader: the batch size is {}; it must be at least 1", options.batch_size);
  samples_ = count_samples(tensors_[0]);
  for (const Tensor& tensor : tensors_) {
    if (count_samples(tensor) != samples_) {
      throw ShapeError("DataLoader: the tensors need one count of samples, but {} and {}",
                       describe_samples(tensors_[0]), describe_samples(tensor));
    }
  }
  if (options.shuffle) seed_ = detail::draw_seed();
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
}

int64_t Batcher::elements() const {
  if (tensors_.empty()) detail::refuse_moved("DataLoader");
  int64_t count = 0;
  for (const Tensor& tensor : tensors_) count += tensor.numel();
  return count;
}

TensorMap Batcher::state_dict() const {
  using detail::integer_entry;
  return {{"seed", integer_entry(seed_)},
          {"epoch", integer_entry(epoch_)},
          {"batch", integer_entry(batch_)},
          {"samples", integer_entry(samples_)},
          {"elements", integer_entry(elements())},
          {"batch_size", integer_entry(options_.batch_size)},
          {"shuffle", integer_entry(options_.shuffle)},
          {"drop_last", integer_entry(options_.drop_last)}};
}

void Batcher::load_state_dict(const TensorMap& state) {
  detail::StateReader reader(state);
  reader.expect("samples", samples_, "the data's count of samples");
  reader.expect("elements", elements(), "the data's count of elements");
  reader.expect("batch_size", options_.batch_size, "batch_size");
  reader.expect("shuffle", options_.shuffle, "shuffle");
  reader.expect("drop_last", options_.drop_last, "drop_last");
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
  order_ = {};
}

// An epoch's order depends on the seed and the epoch's number alone.
void Batcher::draw_order() {
  Generator generator(seed_ + epoch_);
  const UseGenerator own_stream(generator);
  const UseDevice on_cpu{Device()};
  order_ = options_.shuffle ? randperm(samples_) : arange(samples_);
}

void Batcher::start_epoch() {
  if (tensors_.empty()) detail::refuse_moved("DataLoader");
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
  if (tensors_.empty()) detail::refuse_moved("DataLoader");
  if (std::exchange(resuming_, false)) draw_order();  // loaded inside a loop
  if (!order_.defined()) return false;
  if (batch_ == size()) {
    ++epoch_;
    batch_ = 0;
    order_ = {};
    return false;
  }
  const int64_t first = batch_++ * options_.batch_size;
  const int64_t count = std::min(options_.batch_size, samples_ - first);
  const auto start_of = [&](int64_t rank) {
    return first + rank * (count / ranks_) + std::min(rank, count % ranks_);
  };
  const Tensor chosen = slice(order_, 0, start_of(rank_), start_of(rank_ + 1));
  share_ = static_cast<double>(chosen.numel()) / static_cast<double>(count);
  for (size_t i = 0; i < batch.size(); ++i) {
    const Tensor& all = tensors_[i];
    batch[i] = all.lod().empty() ? index_select(all, 0, to(chosen, all.device()))
                                 : select_sequences(all, chosen);
  }
  return true;
}

}  // namespace spool::nn
