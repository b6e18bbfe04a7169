#include <spool/autograd/detail/write.h>
#include <spool/autograd/guards.h>
#include <spool/autograd/state.h>
#include <spool/nn/detail/options.h>
#include <spool/nn/layers/convolution.h>
#include <spool/nn/weight_norms.h>
#include <spool/ops/binary.h>
#include <spool/ops/linalg/distances.h>
#include <spool/ops/linalg/matmul.h>
#include <spool/ops/random/random.h>
#include <spool/ops/reducing/reductions.h>
#include <spool/ops/shapes/copies.h>
#include <spool/ops/shapes/views.h>

namespace spool::nn {
namespace {

std::vector<int> axes_but(int axis, int rank) {
  std::vector<int> others;
  for (int other = 0; other < rank; ++other) {
    if (other != axis) others.push_back(other);
  }
  return others;
}

class WeightNorm final : public Layer {
 public:
  WeightNorm(const Tensor& weight, int axis)
      : others_(axes_but(axis, weight.rank())),
        length_(parameter("g", norm(weight.detach(), others_, true))) {}

  Tensor forward(const Tensor& direction) override {
    return direction * (length_ / norm(direction, others_, true));
  }

 private:
  Axes others_;
  Tensor length_;
};

class SpectralNorm final : public Layer {
 public:
  SpectralNorm(const Tensor& weight, int axis, int64_t iterations)
      : order_(axes_but(axis, weight.rank())), iterations_(iterations) {
    order_.insert(order_.begin(), axis);
    const Tensor matrix = as_matrix(weight.detach());
    const UseDevice here(weight.device());
    u_ = buffer("u", normalize(randn({matrix.size(0)}, weight.dtype()), 0));
    v_ = buffer("v", normalize(randn({matrix.size(1)}, weight.dtype()), 0));
    iterate(matrix, 15);  // so that eval mode has an estimate from the start
  }

  Tensor forward(const Tensor& weight) override {
    const Tensor matrix = as_matrix(weight);
    if (is_training() && !detail::Replaying::active()) iterate(matrix, iterations_);
    // Copies, since a second call may move the vectors before this one's backward pass.
    return weight / sum(clone(u_) * matmul(matrix, clone(v_)));
  }

 private:
  Tensor as_matrix(const Tensor& weight) const {
    return reshape(permute(weight, order_), {weight.size(order_[0]), -1});
  }

  void iterate(const Tensor& matrix, int64_t count) {
    const NoGrad untracked;
    const detail::OwnWritesOnly runs_once(false);
    for (int64_t i = 0; i < count; ++i) {
      v_.assign(normalize(matmul(u_, matrix), 0));
      u_.assign(normalize(matmul(matrix, v_), 0));
    }
  }

  std::vector<int> order_;
  int64_t iterations_;
  Tensor u_, v_;
};

bool has_outputs_second(Module& module, const std::string& path) {
  for (const auto& [own, layer] : module.named_modules()) {
    if ((own.empty() ? "weight" : own + ".weight") == path)
      return dynamic_cast<ConvTranspose1d*>(layer) || dynamic_cast<ConvTranspose2d*>(layer);
  }
  return false;
}

}  // namespace

void weight_norm(Module& module, const std::string& path, int axis) {
  const Tensor weight = module.get_parameter(path);
  module.attach(path, WeightNorm(weight, detail::resolve_axis("weight_norm", axis, weight.rank())),
                "_v");
}

void spectral_norm(Module& module, const std::string& path, SpectralNormOptions options) {
  detail::check_count("spectral_norm", "iterations", options.iterations, 1);
  const Tensor weight = module.get_parameter(path);
  const int axis = detail::resolve_axis(
      "spectral_norm", options.axis.value_or(has_outputs_second(module, path) ? 1 : 0),
      weight.rank());
  module.attach(path, SpectralNorm(weight, axis, options.iterations), "_orig");
}

}  // namespace spool::nn
