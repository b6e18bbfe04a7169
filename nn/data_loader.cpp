#include <spool/core/parallel.h>
#include <spool/nn/data_loader.h>
#include <spool/ops/factories.h>
#include <spool/ops/indexing.h>
#include <spool/ops/random.h>
#include <spool/ops/sequence_edit.h>
#include <spool/ops/views.h>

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

// An epoch's order depends on the seed and the epoch's number alone.
void Batcher::start_epoch() {
  ++epoch_;
  batch_ = 0;
  Generator generator(seed_ + epoch_);
  const UseGenerator own_stream(generator);
  order_ = options_.shuffle ? randperm(samples_) : arange(samples_);
}

bool Batcher::next(std::span<Tensor> batch) {
  if (batch_ == size()) return false;
  const int64_t first = batch_++ * options_.batch_size;
  const Tensor chosen = slice(order_, 0, first, first + options_.batch_size);
  for (size_t i = 0; i < batch.size(); ++i) {
    const Tensor& all = tensors_[i];
    batch[i] = all.lod().empty() ? index_select(all, 0, chosen) : select_sequences(all, chosen);
  }
  return true;
}

}  // namespace spool::nn
