#include <spool/autograd/detail/pass.h>
#include <spool/core/kernels/primitives/copy.h>
#include <spool/ops/shapes/copies.h>
#include <spool/transforms/compile.h>
#include <spool/transforms/detail/tracer.h>

#include <fmt/format.h>

namespace spool::detail {

struct Compilation::State {
  // Waits for another thread's call, but not for the calling thread's own.
  std::unique_lock<SpinLock> lock() {
    return threads_listener == &tracer ? std::unique_lock<SpinLock>() : std::unique_lock(in_use);
  }

  SpinLock in_use;
  Tracer tracer{true};
  std::atomic<int64_t> recordings = 0, replays = 0;
};

Compilation::Compilation() : state_(std::make_shared<State>()) {}
Compilation::~Compilation() = default;

void Compilation::call(FunctionRef<void()> f) {
  // Inside another compile(), a vmap() or an export, its ops are that one's.
  if (interceptor()) return f();
  const std::unique_lock lock(state_->in_use, std::try_to_lock);
  const bool has_followed = lock ? state_->tracer.call(f) : Tracer(false).call(f);
  ++(has_followed ? state_->replays : state_->recordings);
}

// Mostly the program drops the copy again.
void Compilation::make_new(Tensor& result) {
  const auto copy = [](const Inputs& in) {
    const GradMode mode(is_grad_enabled() && !is_spent(edge_to(in[0])));
    return Inputs{clone(in[0])};
  };
  Listener* own = result.defined() ? listening() : nullptr;
  if (!own) return;
  Tensor known =
      own->follow(&address_of_kind<std::remove_const_t<decltype(copy)>>, &result.impl(), nullptr);
  result = known.defined() ? std::move(known) : std::move(as_one_call({result}, copy).front());
}

CompileStats Compilation::stats() const {
  const auto lock = state_->lock();
  CompileStats stats{state_->recordings, state_->replays, 0, 0, state_->tracer.obstacle()};
  for (const auto& recording : state_->tracer.recordings()) {
    stats.instructions += static_cast<int64_t>(recording->instructions);
    for (const graph::Program& program : recording->programs)
      stats.kernels += static_cast<int64_t>(program.kernels());
  }
  return stats;
}

std::string Compilation::summary() const {
  const auto [recordings, replays, instructions, kernels, why_not] = stats();
  if (recordings + replays == 0) return "not called yet";
  const auto lock = state_->lock();
  std::string text;
  for (const auto& recording : state_->tracer.recordings()) {
    if (!text.empty()) text += "(the host takes over)\n";
    for (const graph::Program& program : recording->programs) text += program.to_string();
  }
  text += fmt::format("{} instructions in {} kernels; {} calls recorded and {} replayed",
                      instructions, kernels, recordings, replays);
  return why_not.empty() ? text : text + "\nNot replayed, because " + why_not;
}

}  // namespace spool::detail
