#include <spool/nn/mpi/data_parallel.h>
#include <spool/train/detail/ranks.h>
#include <spool/train/mpi/run_on_ranks.h>

namespace spool::mpi {
namespace {

class RanksOfMpi final : public detail::Ranks {
 public:
  int rank() const override { return group_.rank(); }
  int size() const override { return group_.size(); }
  Device own_device(const std::string& name) const override { return group_.own_device(name); }

  void share(nn::Module& model, nn::Batcher* loader) override {
    parallel_ = loader ? std::make_unique<DataParallel>(group_, model, *loader)
                       : std::make_unique<DataParallel>(group_, model);
  }
  double batch_loss(const Tensor& loss) const override {
    return parallel_->mean(loss).item<double>();
  }
  int agree(int number) const override {
    return group_.all_reduce(tensor(number), Reduce::max).item<int>();
  }

  void save(const nn::Checkpoint& checkpoint, const std::string& path) const override {
    parallel_->save(checkpoint, path);
  }
  void load(nn::Checkpoint& checkpoint, const std::string& path) const override {
    parallel_->load(checkpoint, path);
  }

 private:
  Group group_{{.quiet = true}};
  std::unique_ptr<DataParallel> parallel_;
};

}  // namespace

RunOnRanks::RunOnRanks() noexcept {
  detail::Ranks::make = []() -> std::unique_ptr<detail::Ranks> {
    return std::make_unique<RanksOfMpi>();
  };
}

RunOnRanks::~RunOnRanks() { detail::Ranks::make = nullptr; }

}  // namespace spool::mpi
