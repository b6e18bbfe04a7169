#include <spool/autograd/observer.h>
#include <spool/core/kernels/primitives/copy.h>
#include <spool/core/system/detail/call_site.h>
#include <spool/debug/detail/check.h>
#include <spool/debug/detail/diagnosis.h>

#include <fmt/ranges.h>

#include <set>

namespace spool::detail {
namespace {

struct Detached {
  std::vector<Array> values;
  std::set<std::string> sites;
};

// Has each detach() give what it gave in the first run, and so makes it a true constant.
class DetachHolder final : public Observer {
 public:
  explicit DetachHolder(Detached& first) : first_(first) {}

  void after_detach(Tensor& result, const void* address) override {
    if (count_ == first_.values.size()) {
      first_.values.push_back(kernels::clone(result.array()));
      if (std::string site = site_of_call(address); !site.empty())
        first_.sites.insert(std::move(site));
    }
    const Array& held = first_.values[count_++];
    if (held.shape() == result.shape() && held.dtype() == result.dtype())
      result = Tensor(kernels::clone(held), result.lod());
  }

 private:
  Detached& first_;
  size_t count_ = 0;
};

}  // namespace

std::string explain_off_the_tape(const Problem& problem, const GradcheckOptions& options) {
  Detached detached;
  Problem held = problem;
  held.function = [&](const Inputs& at) {
    DetachHolder holder(detached);
    return problem.function(at);
  };
  if (check_whole(held, options).verdict == GradcheckReport::Verdict::failed ||
      detached.values.empty()) {
    return "A value reaches the result off the tape: through NoGrad, item(), data(), a detach() or "
           "a "
           "tensor that an Operator keeps instead of taking as an input. Or a hook changes a "
           "gradient.";
  }
  return fmt::format(
      "The difference comes from detach(){}, which stops a gradient on purpose. With the detached "
      "values held constant, the gradient is right. If that is meant, nothing is wrong.",
      at_site(fmt::format("{}", fmt::join(detached.sites, ", "))));
}

}  // namespace spool::detail
