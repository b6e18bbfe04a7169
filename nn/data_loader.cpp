#include <spool/core/parallel.h>
#include <spool/nn/data_loader.h>
#include <spool/ops/factories.h>
#include <spool/ops/indexing.h>
#include <spool/ops/random.h>
#include <spool/ops/views.h>

namespace spool::nn {

Batcher::Batcher(std::vector<Tensor> tensors, LoaderOptions options)
    : tensors_(std::move(tensors)), options_(options) {
  if (tensors_.empty()) throw ValueError("DataLoader: the list of tensors is empty");
  if (options.batch_size < 1)
    throw ValueError("DataLoader: the batch size is {}; it must be at least 1", options.batch_size);
  for (const Tensor& tensor : tensors_) {
    if (tensor.rank() == 0 || tensor.size(0) != tensors_[0].size(0)) {
      throw ShapeError("DataLoader: shapes {} and {} must both have one row for each sample",
                       tensors_[0].shape(), tensor.shape());
    }
  }
  samples_ = tensors_[0].size(0);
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
  const Tensor rows = slice(order_, 0, first, first + options_.batch_size);
  for (size_t i = 0; i < batch.size(); ++i) batch[i] = index_select(tensors_[i], 0, rows);
  return true;
}

}  // namespace spool::nn
