#pragma once

// The seam through which compile(), save_c() and an exporter hear calls: what a program asks of the
// library, above the tape.

#include <spool/autograd/detail/settings.h>
#include <spool/autograd/operator.h>
#include <spool/autograd/state.h>
#include <spool/core/base/function_ref.h>
#include <spool/core/detail/interception.h>

#include <memory>

namespace spool::detail {

using Work = std::function<TensorList(const Inputs&)>;

/// One call. Its results, and all that it does, follow from its kind, its attributes, its inputs
/// and the generator.
struct Heard {
  const void* kind;
  FunctionRef<void(Words&)> attributes;
  bool has_attributes;
  bool reads_elements;  ///< and otherwise it only makes views
  FunctionRef<TensorList(const Inputs&)> run;
  FunctionRef<Work()> keep;  ///< the same as `run`, for later
  FunctionRef<Settings()> settings;
};

/// Hears the calls of its thread, and as an Interceptor the launches that are in no call.
class Listener : public kernels::Interceptor {
 public:
  enum class Purpose : uint8_t { compiling, exporting, saving_as_c };
  explicit Listener(Purpose purpose)
      : exports(purpose == Purpose::exporting), saves_c(purpose == Purpose::saving_as_c) {}

  virtual TensorList hear(const Heard& call, const Inputs& inputs) = 0;
  /// A quick way for a call of one or two inputs and no attributes: its result, if it is the one
  /// that came next last time, and otherwise an undefined tensor.
  virtual Tensor follow(const void* /*kind*/, const TensorImpl* /*a*/, const TensorImpl* /*b*/) {
    return {};
  }
  /// The function does what no call stands for, and needs its real tape from here on. `action`
  /// follows the word "it", as in "runs a gradient hook".
  virtual void leave_trace(std::string_view /*action*/) {}
  /// Whether the tensor is a call's result.
  virtual bool has_traced(const TensorImpl& /*impl*/) const { return false; }
  /// Comes before a tensor changes other than by a call. Returns whether a call has used it.
  virtual bool forget(TensorImpl& /*impl*/) { return false; }
  /// Has a number, or a leaf's undefined grad(), be as it is now if the function fails.
  virtual void restore_on_failure(int64_t& /*number*/, std::weak_ptr<const void>&& /*owner*/) {}
  virtual void restore_on_failure(Notes& /*notes*/) {}
  /// For anything else.
  virtual void on_failure(const std::function<void()>& /*undo*/) {}
  /// What a tensor from outside the function is known as, where it has no name of its own.
  virtual void note_name(const Tensor& /*x*/, std::string_view /*name*/) {}

  /// An exporter also hears all views, the ops of a backward pass, and what is transcribed.
  const bool exports;
  /// One that saves C undoes every call, even its zero_grad(), and wants the names of state.
  const bool saves_c;
  int depth = 0;  ///< of the calls that are running
  int aside = 0;  ///< while this is above 0, ops run at once and stay if the function fails
  int exact = 0;  ///< while this is above 0, ops give the bits that they give alone
  bool has_stubs = false;  ///< some result stands for one on the tape
};

extern constinit thread_local Listener* threads_listener;

/// The calling thread's, or null.
inline Listener* listener() { return any_interception() ? threads_listener : nullptr; }

/// The same, if a call that starts now is one of the function's own.
inline Listener* listening() {
  Listener* own = listener();
  return own && own == threads_interceptor && own->depth + own->aside == 0 &&
                 (!tape_state().frame || own->exports)
             ? own
             : nullptr;
}

/// The calling thread's, if it saves C.
inline Listener* c_saver() {
  return listener() && threads_listener->saves_c ? threads_listener : nullptr;
}

inline bool transcribing() { return listening() && threads_listener->exports; }

/// Gives the calling thread a Listener, for as long as it lives.
class Listening : Pinned {
 public:
  explicit Listening(Listener& own)
      : intercepting_(&own), outer_(std::exchange(threads_listener, &own)) {}
  ~Listening() { threads_listener = outer_; }

 private:
  Interception intercepting_;
  Listener* outer_;
};

inline void forget(TensorImpl& impl) {
  if (Listener* own = listener()) own->forget(impl);
}

/// Runs copies of a node that has not run.
Work work_of(Ref<Node> blank);
TensorList hear_transcribed(std::string_view op, const Inputs& inputs, Settings settings,
                            FunctionRef<TensorList()> run);

/// Makes one op for an exporter of a function that is no Operator, or that is several. It calls
/// itself:
///
///     if (transcribing()) return transcribe("Roll", {x}, {axis}, [&] { return roll(x, axis); });
template <class Again>
[[gnu::noinline, gnu::cold]] auto transcribe(std::string_view op, const Inputs& inputs,
                                             const Settings& settings, const Again& again) {
  if constexpr (std::same_as<decltype(again()), Tensor>) {
    return hear_transcribed(op, inputs, settings, [&] { return Inputs{again()}; })[0];
  } else {
    return hear_transcribed(op, inputs, settings, again);
  }
}

template <class Op, class... Args>
[[gnu::noinline]] Ref<Node> make_node(const Args&... arguments) {
  return Ref<Node>(new NodeOf<Op>(arguments...));
}

/// A built-in Operator, for code that is shared among all with the same types of arguments.
template <class... Args>
struct OperatorKind {
  Ref<Node> (*make)(const Args&...);
  std::optional<kernels::Formula> formula;
};

template <class Op, class... Args>
inline constexpr OperatorKind<Args...> operator_kind = {
    make_node<Op, Args...>, [] {
      if constexpr (requires { Op::formula; })
        return std::optional(Op::formula);
      else
        return std::optional<kernels::Formula>();
    }()};

template <class... Args>
[[gnu::noinline]] TensorList hear_operator(Listener& own, const OperatorKind<Args...>& kind,
                                           bool reads_elements, const Inputs& inputs,
                                           const Args&... arguments) {
  const auto keep = [&]() -> Work {
    if constexpr (sizeof...(Args) == 0) {
      return [make = kind.make](const Inputs& in) { return run(make(), in); };
    } else {
      return work_of(kind.make(arguments...));
    }
  };
  const auto settings = [&] {
    Settings all(arguments...);
    all.op = kind.make(arguments...)->op().name();
    all.formula = kind.formula;
    return all;
  };
  return own.hear(
      {&kind, [&]([[maybe_unused]] Words& words) { (put_words(words, arguments), ...); },
       sizeof...(Args) > 0, reads_elements,
       [&](const Inputs& in) { return run(kind.make(arguments...), in); }, keep, settings},
      inputs);
}

template <class... Args>
[[gnu::noinline]] TensorList perform_kind(const OperatorKind<Args...>& kind, const Inputs& inputs,
                                          const Args&... arguments) {
  Listener* own = listening();
  if (!own) [[likely]]
    return run(kind.make(arguments...), inputs);
  return hear_operator(*own, kind, true, inputs, arguments...);
}

/// record(), for a built-in Operator. That reads nothing but its arguments, its inputs and the
/// generator, so a compiled function need not run it to know its results.
template <class Op, class... Args>
auto perform(const Inputs& inputs, const Args&... arguments) {
  TensorList results = perform_kind(operator_kind<Op, Args...>, inputs, arguments...);
  if constexpr (std::derived_from<Op, Operator>) {
    return Tensor(std::move(results.front()));
  } else {
    return results;
  }
}

/// Whether an elementwise op takes the tensor as it is, beside others of its dtype.
inline bool is_ready(const Tensor* x) {
  return x && x->defined() && x->device().is_cpu() &&
         (x->dtype() == DType::f32 || x->dtype() == DType::f64);
}

/// Some tensors as a list, without the cost of owning them. Null ones are left out.
struct Lent : Pinned {
  Lent(std::initializer_list<const Tensor*> tensors) {
    for (const Tensor* x : tensors) {
      if (x) inputs.emplace_back(Ref<TensorImpl>(&x->impl()));
    }
  }
  ~Lent() {
    for (Tensor& x : inputs) x.abandon();
  }

  Inputs inputs;
};

Tensor perform_ready_kind(const OperatorKind<>& kind, const Tensor& a, const Tensor* b);

/// perform(), on one or two tensors that are ready. A small step is mostly such calls.
template <class Op>
Tensor perform_ready(const Tensor& a, const Tensor* b = nullptr) {
  return perform_ready_kind(operator_kind<Op>, a, b);
}

/// perform(), for a view. One of plain data is plain data too, wherever it lies, and so is no call.
template <class Op, class... Args>
TensorList perform_views(const Tensor& x, const Args&... arguments) {
  Listener* own = listening();
  if (!own || !x.defined() || !(x.requires_grad() || x.array().storage().is_late() || own->exports))
      [[likely]]
    return run(make_node<Op>(arguments...), {x});
  return hear_operator(*own, operator_kind<Op, Args...>, false, {x}, arguments...);
}

template <class Op, class... Args>
Tensor perform_view(const Tensor& x, const Args&... arguments) {
  return std::move(perform_views<Op>(x, arguments...).front());
}

template <class Kind>
inline char address_of_kind = 0;

/// `work(inputs, arguments...)` as one call. It captures nothing.
template <class Function, class... Args>
TensorList as_one_call(const Inputs& inputs, Function work, const Args&... arguments) {
  Listener* own = listening();
  if (!own) return work(inputs, arguments...);
  return own->hear(
      {&address_of_kind<Function>,
       [&]([[maybe_unused]] Words& words) { (put_words(words, arguments), ...); },
       sizeof...(Args) > 0, true, [&](const Inputs& in) { return work(in, arguments...); },
       [&] { return Work([=](const Inputs& in) { return work(in, arguments...); }); },
       [] { return Settings(); }},
      inputs);
}

/// While it lives, ops run at once, and stay if a compiled call fails. For setting state up.
class Aside : Pinned {
 public:
  Aside() {
    if (own_) ++own_->aside;
  }
  ~Aside() {
    if (own_) --own_->aside;
    storage_era = era_;
  }

 private:
  Listener* own_ = listener();
  uint32_t era_ = own_ ? std::exchange(storage_era, 0) : storage_era;
};

/// While it lives, ops give the bits that they give outside compile().
class Exactly : Pinned {
 public:
  Exactly() {
    if (own_) ++own_->exact;
  }
  ~Exactly() {
    if (own_) --own_->exact;
  }

 private:
  Listener* own_ = listener();
};

}  // namespace spool::detail
