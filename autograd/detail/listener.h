#pragma once

// The seam through which compile() hears calls: what a program asks of the library, above the tape.

#include <spool/autograd/operator.h>
#include <spool/autograd/state.h>
#include <spool/core/base/function_ref.h>
#include <spool/core/detail/interception.h>
#include <spool/core/detail/words.h>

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
};

/// Hears the calls of its thread, and as an Interceptor the launches that are in no call.
class Listener : public kernels::Interceptor {
 public:
  virtual TensorList hear(const Heard& call, const Inputs& inputs) = 0;
  /// The function does what no call stands for, and needs its real tape from here on. `action`
  /// follows the word "it", as in "runs a gradient hook".
  virtual void leave_trace(std::string_view action) = 0;
  /// Whether the tensor is a call's result.
  virtual bool has_traced(const TensorImpl& impl) const = 0;
  /// Comes before a tensor changes other than by a call. Returns whether a call has used it.
  virtual bool forget(TensorImpl& impl) = 0;
  /// Has a number, or a leaf's undefined grad(), be as it is now if the function fails.
  virtual void restore_on_failure(int64_t& number, std::weak_ptr<const void> owner) = 0;
  virtual void restore_on_failure(Notes& notes) = 0;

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
  return own && own == threads_interceptor && own->depth + own->aside == 0 && !tape_state().frame
             ? own
             : nullptr;
}

inline void forget(TensorImpl& impl) {
  if (Listener* own = listener()) own->forget(impl);
}

/// Runs copies of a node that has not run.
Work work_of(Ref<Node> blank);

template <class Kind>
inline char address_of_kind = 0;

template <class Op, class... Args>
[[gnu::noinline]] TensorList hear_operator(Listener& own, bool reads_elements, const Inputs& inputs,
                                           const Args&... arguments) {
  const auto blank = [&] { return Ref<Node>(new NodeOf<Op>(arguments...)); };
  return own.hear(
      {&address_of_kind<Op>,
       [&]([[maybe_unused]] Words& words) { (put_words(words, arguments), ...); },
       sizeof...(Args) > 0, reads_elements, [&](const Inputs& in) { return run(blank(), in); },
       [&] { return work_of(blank()); }},
      inputs);
}

/// record(), for a built-in Operator. That reads nothing but its arguments, its inputs and the
/// generator, so a compiled function need not run it to know its results.
template <class Op, class... Args>
auto perform(const Inputs& inputs, const Args&... arguments) {
  using Results = decltype(record<Op>(inputs, arguments...));
  Listener* own = listening();
  if (!own) [[likely]]
    return record<Op>(inputs, arguments...);
  if constexpr (std::same_as<Results, Tensor>) {
    return Tensor(std::move(hear_operator<Op>(*own, true, inputs, arguments...).front()));
  } else {
    return Results(hear_operator<Op>(*own, true, inputs, arguments...));
  }
}

/// The same for a view. One of plain data is plain data too, wherever it lies, and so is no call.
template <class Op, class... Args>
TensorList perform_views(const Tensor& x, const Args&... arguments) {
  Listener* own = listening();
  if (!own || !x.defined() || !(x.requires_grad() || x.array().storage().is_late())) [[likely]]
    return run(Ref<Node>(new NodeOf<Op>(arguments...)), {x});
  return hear_operator<Op>(*own, false, {x}, arguments...);
}

template <class Op, class... Args>
Tensor perform_view(const Tensor& x, const Args&... arguments) {
  return std::move(perform_views<Op>(x, arguments...).front());
}

/// `work(inputs, arguments...)` as one call. It captures nothing.
template <class Function, class... Args>
TensorList as_one_call(const Inputs& inputs, Function work, const Args&... arguments) {
  Listener* own = listening();
  if (!own) return work(inputs, arguments...);
  return own->hear(
      {&address_of_kind<Function>,
       [&]([[maybe_unused]] Words& words) { (put_words(words, arguments), ...); },
       sizeof...(Args) > 0, true, [&](const Inputs& in) { return work(in, arguments...); },
       [&] { return Work([=](const Inputs& in) { return work(in, arguments...); }); }},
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
