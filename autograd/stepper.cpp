#include <spool/autograd/detail/notes.h>
#include <spool/autograd/detail/pass.h>
#include <spool/autograd/operator.h>
#include <spool/autograd/stepper.h>
#include <spool/core/base/names.h>

#include <algorithm>

namespace spool {

Stepper::Stepper(const Tensor& y, const BackwardOptions& options)
    : pass_(std::make_shared<detail::Pass>("Stepper", y, options)) {}

Stepper::Stepper(Stepper&& other) noexcept = default;
Stepper& Stepper::operator=(Stepper&& other) noexcept = default;
Stepper::~Stepper() = default;

detail::Pass& Stepper::pass() const {
  if (!pass_) throw TapeError("Stepper: it has been moved from");
  return *pass_;
}

std::optional<Step> Stepper::next() {
  Step step;
  if (!pass().advance(&step)) return std::nullopt;
  return step;
}

Step Stepper::run_to_op(std::string_view op) {
  const std::vector<std::string> ahead = ops_ahead();
  const auto found = std::ranges::find_if(
      ahead, [&](const std::string& name) { return detail::same_name(name, op); });
  if (found == ahead.end())
    throw ValueError("run_to_op: no op {:?} is ahead.{}", op, detail::suggest(op, ahead));
  for (auto skipped = ahead.begin(); skipped != found; ++skipped) pass().advance();
  return next().value();
}

Step Stepper::run_to_tensor(std::string_view name) {
  const std::vector<std::string> ahead = names_ahead();
  if (std::ranges::find(ahead, name) == ahead.end()) {
    throw ValueError("run_to_tensor: no tensor named {:?} is ahead.{}", name,
                     detail::suggest(name, ahead));
  }
  for (bool more = true; more;) {
    Step step;
    more = pass().advance(&step);
    if (std::ranges::find(step.named, name, &Step::Named::name) != step.named.end()) return step;
  }
  throw ValueError("run_to_tensor: the pass is over, and no gradient came to {:?}", name);
}

void Stepper::finish() {
  while (pass().advance()) {
  }
}

size_t Stepper::remaining() const { return pass().remaining().size(); }

std::vector<std::string> Stepper::ops_ahead() const {
  std::vector<std::string> ops;
  for (const uint32_t index : pass().remaining())
    ops.emplace_back(pass().schedule().vertices()[index].edge->node->op().name());
  return ops;
}

std::vector<std::string> Stepper::names_ahead() const {
  std::vector<std::string> names;
  for (const detail::Schedule::Vertex& vertex : pass().schedule().vertices()) {
    if (vertex.senders == 0) continue;
    for (const detail::Edge& edge : detail::edges_into(*vertex.edge)) {
      if (std::string name = name_of(edge); !name.empty()) names.push_back(std::move(name));
    }
  }
  return names;
}

}  // namespace spool
