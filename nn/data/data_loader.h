#pragma once

#include <spool/io/tensor_map.h>
#include <spool/nn/data/dataset.h>

#include <array>
#include <iterator>
#include <span>

namespace spool::detail {

class Prefetcher;

/// A copy has none, and starts its own.
struct OwnPrefetcher {
  OwnPrefetcher() = default;
  OwnPrefetcher(const OwnPrefetcher& /*other*/) noexcept {}
  OwnPrefetcher(OwnPrefetcher&&) = default;
  OwnPrefetcher& operator=(OwnPrefetcher other) noexcept {
    running.swap(other.running);
    return *this;
  }
  ~OwnPrefetcher() = default;

  std::shared_ptr<Prefetcher> running;
};

}  // namespace spool::detail

namespace spool::nn {

struct LoaderOptions {
  int64_t batch_size = 1;
  bool shuffle = false;    ///< anew in each epoch
  bool drop_last = false;  ///< leaves out a last batch that is short

  // These are for a Dataset. Tensors need none of them.
  int workers = 0;               ///< threads that get the samples; with none, the loop's own does
  int64_t prefetch = 2;          ///< the most batches that are ahead of the loop, for each worker
  std::vector<int> ragged = {};  ///< the fields whose samples are sequences of any count of rows
};

/// Walks through the samples of some tensors, or of a Dataset, in batches. DataLoader is the form
/// for a range-for.
class Batcher {
 public:
  /// Sample i is row i of each dense tensor, and sequence i of the outermost level of each one with
  /// a LoD, whose batches have LoDs too. A shuffling one takes its seed from the current generator.
  Batcher(std::vector<Tensor> tensors, LoaderOptions options);

  /// From the next epoch on, draws an epoch's samples with replacement, in proportion to a weight
  /// for each. Refuses weights that are negative, not finite, or all 0.
  void sample_by_weight(const Tensor& weights);
  /// From the next epoch on, puts samples of like length into one batch, given an integer for each.
  /// A random order is sorted in runs of 50 batches, and the batches are then shuffled.
  void bucket_by_length(const Tensor& lengths);

  /// The count of batches in an epoch.
  int64_t size() const;
  int64_t samples() const { return samples_; }
  /// The count of epochs that are behind it. One that was left by `break` counts from the next
  /// loop.
  int64_t epoch() const { return epoch_; }

  /// From now on, hands out only one of `ranks` runs of each batch. Their lengths differ by one at
  /// most, so a short batch leaves the last ranks empty ones. The batches, their count and the
  /// state stay those of the whole. Loaders that shuffle need one seed: mpi::Group::shard sees to
  /// it.
  void shard(int rank, int ranks);
  /// The fraction of the latest batch that was handed out here: 1 unless the loader is sharded.
  double share() const { return share_; }

  /// Its seed and position, and the sizes that they depend on. A batch that was handed out is done.
  TensorMap state_dict() const;
  /// Makes the next loop go on with the rest of the saved epoch, if its loop had not run out. It is
  /// all or nothing, and refuses the state of a loader with other options or sizes of data.
  void load_state_dict(const TensorMap& state);

 protected:
  Batcher(LoaderOptions options, std::shared_ptr<const detail::Samples> dataset);

  void start_epoch();
  /// Fills in one tensor for each of the data's. False at the end of the epoch.
  bool next(std::span<Tensor> batch);

  /// A loader has one position, which belongs to the loop that began last.
  struct Loop {
    int64_t number;
    bool had_last_batch = false;
  };
  Loop latest_loop() const { return {loops_}; }
  /// next(), for a loop that still has the position.
  bool advance(Loop& loop, std::span<Tensor> batch);

 private:
  void require_not_moved() const;
  Tensor checked_per_sample(std::string_view what, const Tensor& values) const;
  void draw_order();
  int64_t elements() const;
  std::vector<Tensor> fetch_from_dataset();

  std::vector<Tensor> tensors_;
  std::shared_ptr<const detail::Samples> dataset_;  ///< in their place
  Tensor weights_, lengths_;
  LoaderOptions options_;
  int64_t samples_ = 0;
  uint64_t seed_ = 0;
  int64_t epoch_ = 0;
  int64_t loops_ = 0;
  int64_t batch_ = 0;      ///< handed out in this epoch
  bool resuming_ = false;  ///< from a load until the next batch
  Tensor order_;           ///< undefined between epochs
  int rank_ = 0, ranks_ = 1;
  double share_ = 1;
  detail::OwnPrefetcher prefetcher_;  ///< at work on this epoch, from `batch_` on
};

/// Each loop over it is one epoch. A loop throws if another begins inside it.
///
///     nn::DataLoader loader({images, labels}, {.batch_size = 128, .shuffle = true});
///     for (const auto& [x, y] : loader) ...
template <size_t N>
class DataLoader : public Batcher {
 public:
  using Batch = std::array<Tensor, N>;

  class Iterator {
   public:
    using value_type = Batch;
    using difference_type = std::ptrdiff_t;

    explicit Iterator(DataLoader& loader) : loader_(&loader), loop_(loader.latest_loop()) {
      ++*this;
    }

    const Batch& operator*() const { return batch_; }
    Iterator& operator++() {
      done_ = !loader_->advance(loop_, batch_);
      return *this;
    }
    void operator++(int) { ++*this; }
    bool operator==(std::default_sentinel_t /*end*/) const { return done_; }

   private:
    DataLoader* loader_;
    Loop loop_;
    Batch batch_;
    bool done_ = false;
  };

  // An array parameter, so that N follows from a braced list.
  explicit DataLoader(const Tensor (&tensors)[N], LoaderOptions options = {})
      : Batcher({std::begin(tensors), std::end(tensors)}, std::move(options)) {}

  /// A named dataset must outlive the loader. Each field of a batch is its samples, stacked or as
  /// sequences, on the default device. get() runs on the CPU and off the tape, and what it draws
  /// depends on the loader's seed and position alone. Its exception comes as a SampleError.
  template <Dataset D>
    requires(detail::field_count<D> == N)
  explicit DataLoader(D&& dataset, LoaderOptions options = {})
      : Batcher(std::move(options), detail::as_samples(std::forward<D>(dataset))) {}

  Iterator begin() {
    start_epoch();
    return Iterator(*this);
  }
  std::default_sentinel_t end() const { return {}; }
};

template <Dataset D>
DataLoader(D&&, LoaderOptions = {}) -> DataLoader<detail::field_count<D>>;

}  // namespace spool::nn
