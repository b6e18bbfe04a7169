#include <spool/autograd/guards.h>
#include <spool/nn/detail/eval_mode.h>
#include <spool/nn/save_c.h>

namespace spool {

void save_c(const std::filesystem::path& header, nn::Layer& model, const Tensor& example,
            const COptions& options) {
  const detail::EvalMode evaluating(model);
  const NoGrad untracked;
  save_c(header, [&](const Inputs& x) { return model(x[0]); }, {example}, options);
}

}  // namespace spool
