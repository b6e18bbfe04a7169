#include <spool/autograd/detail/listener.h>

namespace spool::detail {

constinit thread_local Listener* threads_listener = nullptr;

Work work_of(Ref<Node> blank) {
  return [blank = std::move(blank)](const Inputs& in) { return run(blank->copy(), in); };
}

Tensor perform_ready_kind(const OperatorKind<>& kind, const Tensor& a, const Tensor* b) {
  Listener* own = listening();
  if (own) {
    Tensor y = own->follow(&kind, &a.impl(), b ? &b->impl() : nullptr);
    if (y.defined()) return y;
  }
  const Lent lent = {&a, b};
  return std::move(
      (own ? hear_operator(*own, kind, true, lent.inputs) : run(kind.make(), lent.inputs)).front());
}

TensorList hear_transcribed(std::string_view op, const Inputs& inputs, Settings settings,
                            FunctionRef<TensorList()> run) {
  settings.op = op;
  return threads_listener->hear(
      {nullptr, [](Words&) {}, false, true, [&](const Inputs&) { return run(); },
       [] { return Work(); }, [&] { return std::move(settings); }},
      inputs);
}

[[gnu::noinline]] void leave_trace(std::string_view action) {
  if (Listener* own = listener()) own->leave_trace(action);
}

[[gnu::noinline]] void need_real_edge(const TensorImpl& impl) {
  leave_trace("looks at the tape, as a tool or an Operator of your own does");
  if (impl.has_stub) impl.array.storage().require_memory();  // it is another thread's
}

}  // namespace spool::detail
