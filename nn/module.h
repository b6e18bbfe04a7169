#pragma once

#include <spool/core/base/function_ref.h>
#include <spool/core/small_vector.h>
#include <spool/io/tensor_map.h>
#include <spool/nn/move_mark.h>
#include <spool/ops/elementwise/operand.h>

#include <concepts>
#include <functional>
#include <iosfwd>
#include <memory>
#include <string>
#include <typeinfo>
#include <utility>
#include <vector>

namespace spool::nn {
class Module;
}

namespace spool::detail {
void add_distinct(std::vector<Tensor>& all, const Tensor& tensor);
void add_distinct(std::vector<Tensor>& all, const nn::Module& module);
void call_with_values(nn::Module& module, const TensorMap& values, FunctionRef<void()> f);
Tensor as_it_stands(const Tensor& x);

/// A public member of one of spool's modules, and its name there.
struct Member {
  std::string_view name;
  Tensor* handle;
  bool is_buffer = false;
};
using Members = SmallVector<Member, 5>;
}  // namespace spool::detail

namespace spool::nn {

struct Layer;

struct LoadOptions {
  bool strict = true;  ///< if false, what fits is loaded and the rest is reported
  /// The module takes the state's own memory and floating dtypes, in place of a copy.
  bool take_over = false;
};

/// While it lives, the layers that this thread makes draw no weights, and take no memory for them.
/// Those weights are NaN until load_state_dict gives them values.
class WithoutWeights : spool::detail::Pinned {
 public:
  [[nodiscard]] WithoutWeights();
  ~WithoutWeights();
};

/// The keys that load_state_dict passed over, each list in order.
struct LoadReport {
  std::vector<std::string> missing;     ///< the module's, and not in the state
  std::vector<std::string> unexpected;  ///< the state's, and not in the module
  std::vector<std::string> misshapen;   ///< in both, with different shapes
};

/// A tree of named parameters. Names and weight layouts are PyTorch's.
///
///     struct Net : nn::Layer {
///       nn::Linear& hidden = add("hidden", nn::Linear(784, 256));
///       nn::Linear& out = add("out", nn::Linear(256, 10));
///       Tensor forward(const Tensor& x) override { return out(relu(hidden(x))); }
///     };
///
/// Children live on the heap, so such references survive a move. There are no copies: one would
/// share its weights in silence. A module that was moved from refuses to be used.
class Module {
 public:
  Module();
  Module(Module&&) noexcept;
  Module& operator=(Module&&) noexcept;
  virtual ~Module();

  /// This module's, then its children's, in the order of their adding. A tied one appears once.
  std::vector<Tensor> parameters() const;
  /// The same with their paths, such as "hidden.weight".
  std::vector<std::pair<std::string, Tensor>> named_parameters() const;
  /// One by its path. The error names the nearest ones.
  Tensor get_parameter(const std::string& path) const;
  /// The count of their elements.
  int64_t parameter_count() const;
  /// The state that is saved but not trained, in the same ways.
  std::vector<Tensor> buffers() const;
  std::vector<std::pair<std::string, Tensor>> named_buffers() const;

  /// The modules just below this one.
  std::vector<Module*> children();
  std::vector<std::pair<std::string, Module*>> named_children();
  /// This module, whose path is "", and all below it: those that are Ms.
  template <std::derived_from<Module> M = Module>
  std::vector<std::pair<std::string, M*>> named_modules() {
    std::vector<std::pair<std::string, M*>> found;
    visit("", false, [&](const std::string& path, Module& module) {
      if (M* wanted = dynamic_cast<M*>(&module)) found.emplace_back(path, wanted);
    });
    return found;
  }
  /// Calls `function` on each of the same, children first:
  /// `net.apply<nn::Linear>([](nn::Linear& layer) { layer.bias.assign(0); })`.
  template <std::derived_from<Module> M = Module>
  void apply(std::invocable<M&> auto&& function) {
    visit("", true, [&](const std::string& /*path*/, Module& module) {
      if (M* wanted = dynamic_cast<M*>(&module)) function(*wanted);
    });
  }

  /// A table of the modules, with their parameters' shapes and counts. Printing a module gives it.
  std::string summary() const;

  /// The live values of the parameters and buffers by path, detached. Clone it for a snapshot.
  TensorMap state_dict() const;
  /// Copies values in, converting their dtypes. It is all or nothing: the error lists every key
  /// that is missing, unexpected or of the wrong shape. With recording on, it refuses values that
  /// need a gradient: functional_call is for those.
  ///
  /// Tied tensors stay tied, and one of their keys is enough. Different values under two of them
  /// are refused, strict or not. As in PyTorch, batch norm's `num_batches_tracked` may be left out.
  LoadReport load_state_dict(const TensorMap& state, LoadOptions options = {});

  /// Takes the parameters and buffers of a module with the same keys and shapes, as for a target
  /// network. Neither of these reads a value on the host, so a compiled step may call them.
  void copy_from(const Module& other);
  /// Moves the floating ones this share of the way to the other's, and copies the rest. After each
  /// step, `average.average_from(net, 0.001)` keeps an exponential moving average.
  void average_from(const Module& other, const Operand& share);

  /// Converts the floating parameters, their gradients and the buffers. Handles stay valid. For
  /// a 16-bit dtype the buffers are float32, so that statistics and positions stay exact.
  void to(DType dtype);
  /// Moves the parameters, their gradients and the buffers, all or none. Handles stay valid, and an
  /// optimizer's state follows at its next step.
  void to(Device device);

  void zero_grad();

  /// Stops training the parameters here and below: they lose their gradients and get no more, so
  /// optimizers pass over them. It leaves the mode alone.
  void freeze();
  void unfreeze();

  /// Makes a module here or below use `shared` for one of its parameters, which is passed as the
  /// member itself: `tie(head.weight, embedding.weight)`. Both have one shape and dtype.
  /// For spool's own modules, `head.weight = embedding.weight` does the same.
  void tie(Tensor& member, const Tensor& shared);

  /// From now on, the module that has this parameter uses `transform(parameter)` in its place, in
  /// the same shape. Weight norm is one such transform. The parameter's key gains the suffix, and
  /// the transform's own state goes beside it: its "g" on "fc.weight" is "fc.weight_g". A module of
  /// your own has to read the parameter through value_of(). Refuses a tied parameter.
  template <std::derived_from<Layer> L>
  L& attach(const std::string& path, L transform, const std::string& suffix = "") {
    auto owned = std::make_shared<L>(std::move(transform));
    L& attached = *owned;
    attach_owned(path, std::move(owned), suffix);
    return attached;
  }
  /// Writes what the transform gives in eval mode into the parameter, and drops the transform. The
  /// path is the one that attach() was given. A 16-bit parameter that would lose by it becomes
  /// float32.
  void merge(const std::string& path);

  /// A hook runs in each call of the module through operator(), as `hook(x)` before forward or as
  /// `hook(x, y)` after it, where x is the first input. A defined tensor that it returns replaces x
  /// or y. Both return a number for remove_hook.
  template <std::invocable<const Tensor&> Callable>
  int register_forward_pre_hook(Callable hook) {
    return register_hook_at(
        false,
        [hook = std::move(hook)](const Tensor& x, const Tensor& /*y*/) mutable { return hook(x); });
  }
  template <std::invocable<const Tensor&, const Tensor&> Callable>
  int register_forward_hook(Callable hook) {
    return register_hook_at(true, std::move(hook));
  }
  void remove_hook(int number);

  /// Sets the mode of this module and all below it. Modules start in training mode.
  void train(bool on = true);
  void eval() { train(false); }
  bool is_training() const;

 protected:
  /// Takes a child in. A name is not empty, has no dot, and is used once.
  template <std::derived_from<Module> M>
  M& add(std::string name, M module) {
    auto child = std::make_shared<M>(std::move(module));
    M& added = *child;
    adopt(std::move(name), std::move(child));
    return added;
  }

  /// Puts another module in the place of a child, which is destroyed.
  template <std::derived_from<Module> M>
  M& replace_child(const std::string& name, M module) {
    auto child = std::make_shared<M>(std::move(module));
    M& added = *child;
    exchange_child(name, std::move(child));
    return added;
  }

  /// Makes a floating leaf a parameter, and returns it. Giving two modules one tensor ties them.
  Tensor parameter(std::string name, Tensor initial);
  /// The same for what `draw` makes in this shape, unless a WithoutWeights says to leave it out.
  Tensor parameter(std::string name, const Shape& shape, detail::FunctionRef<Tensor()> draw);

  /// Keeps state that is saved but not trained, such as a running mean. Write to it with assign().
  Tensor buffer(std::string name, const Tensor& initial);

  /// The parameter itself, or what a transform that is attached to it makes of it.
  Tensor value_of(const Tensor& member) const;

  /// The transform that is attached to the parameter if it is a T, and otherwise null. It is for a
  /// module that applies such a transform by itself, in place of value_of().
  template <class T>
  const T* transform_of(const Tensor& member) const {
    Module* transform = find_transform(member);
    const T* wanted = dynamic_cast<const T*>(transform);
    if (wanted) transform->note_applied();
    return wanted;
  }
  /// linear(x, value_of(weight), value_of(bias)), without forming an AdditiveTransform's update.
  Tensor project_with(const Tensor& x, const Tensor& weight, const Tensor& bias = {},
                      bool inputs_first = false) const;

  /// `forward(x)` between the hooks, for an operator() of your own.
  Tensor call_with_hooks(const Tensor& x, detail::FunctionRef<Tensor(const Tensor&)> forward);

  /// Throws a ValueError if the parameters and children went with a move.
  void require_not_moved() const {
    if (mark_.was_moved()) refuse_as_moved();
  }

  /// For the library's containers: a child as its own type.
  template <class M>
  M& child_as(size_t index, Module& child) const {
    if (M* wanted = dynamic_cast<M*>(&child)) return *wanted;
    refuse_child_type(index, typeid(child), typeid(M));
  }

 private:
  using Named = std::vector<std::pair<std::string, Tensor>>;
  using HookFunction = std::function<Tensor(const Tensor&, const Tensor&)>;

  struct Child {
    std::string name;
    std::shared_ptr<Module> module;
    int parameter = -1;  ///< to which it is attached

    std::string prefix() const;
  };

  struct ForwardHook {
    int number;
    bool comes_after;
    std::shared_ptr<HookFunction> function;
  };

  struct Settings;

  friend void detail::call_with_values(Module& module, const TensorMap& values,
                                       detail::FunctionRef<void()> f);

  /// Whatever a program binds these to is the parameter or the buffer from then on.
  virtual detail::Members public_tensors() { return {}; }
  void follow_members() const;

  template <class Callable>
  int register_hook_at(bool comes_after, Callable hook) {
    if constexpr (std::is_void_v<std::invoke_result_t<Callable&, const Tensor&, const Tensor&>>) {
      return add_hook(comes_after,
                      [hook = std::move(hook)](const Tensor& x, const Tensor& y) mutable {
                        hook(x, y);
                        return Tensor();
                      });
    } else {
      return add_hook(comes_after, std::move(hook));
    }
  }
  int add_hook(bool comes_after, HookFunction function);
  Tensor run_hooks(bool after, Tensor x, Tensor y);

  void adopt(std::string name, std::shared_ptr<Module> child);
  void exchange_child(const std::string& name, std::shared_ptr<Module> child);
  void attach_owned(const std::string& path, std::shared_ptr<Module> transform,
                    const std::string& suffix);
  std::pair<Module*, std::string> owner_of(const std::string& path);
  void rename_parameter(size_t index, const std::string& name);
  Module* find_transform(const Tensor& member) const;
  void note_applied();
  void require_transforms_used() const;
  void require_untied(std::string_view op, const std::string& path, const Tensor& parameter);
  [[noreturn]] void refuse_as_moved() const;
  [[noreturn]] void refuse_child_type(size_t index, const std::type_info& actual,
                                      const std::type_info& wanted) const;
  void check_name(const std::string& name) const;
  void take_name(const std::string& name);
  Tensor register_parameter(std::string name, Tensor leaf);
  Settings& settings();
  void visit(const std::string& path, bool children_first,
             detail::FunctionRef<void(const std::string&, Module&)> function);
  enum class Kept : uint8_t { parameters, buffers, both };
  void collect(const std::string& prefix, Kept kept, Named& all) const;
  Named collect(Kept kept) const;
  Named collect_distinct(Kept kept) const;
  void find_entries(const Tensor& tensor, std::vector<std::pair<Module*, Tensor*>>& entries);
  void take_from(std::string_view op, const Module& other, const Operand* share);

  Named parameters_;
  Named buffers_;
  std::vector<Child> children_;
  std::vector<ForwardHook> hooks_;
  int transforms_ = 0;  ///< among the children
  detail::MoveMark mark_;
  std::shared_ptr<Settings> settings_;  ///< none after a move
};

inline std::string to_string(const Module& module) { return module.summary(); }
std::ostream& operator<<(std::ostream& stream, const Module& module);

/// A module that maps one tensor to another.
struct Layer : Module {
  virtual Tensor forward(const Tensor& x) = 0;
  Tensor operator()(const Tensor& x) {
    return call_with_hooks(x, [this](const Tensor& input) { return forward(input); });
  }
};

/// A transform that adds an update to a matrix, and can multiply by that without forming it.
struct AdditiveTransform : Layer {
  /// What the update adds to `linear(x, weight)`.
  virtual Tensor added_to_product(const Tensor& x) const = 0;
};

/// The parameters of several modules, and any further tensors, for one optimizer. One that they
/// share appears once.
template <class... Parts>
std::vector<Tensor> parameters_of(const Parts&... parts) {
  std::vector<Tensor> all;
  (detail::add_distinct(all, parts), ...);
  return all;
}

}  // namespace spool::nn

template <std::derived_from<spool::nn::Module> M>
struct fmt::formatter<M> : spool::detail::Formatter<spool::nn::Module> {};
