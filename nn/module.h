#pragma once

#include <spool/io/tensor_map.h>
#include <spool/nn/move_mark.h>

#include <concepts>
#include <iosfwd>
#include <memory>
#include <set>
#include <string>
#include <utility>
#include <vector>

namespace spool::nn {

struct LoadOptions {
  bool strict = true;  ///< if false, what fits is loaded and the rest is reported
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
  Module() = default;
  Module(Module&&) = default;
  Module& operator=(Module&&) = default;
  virtual ~Module() = default;

  /// This module's, then its children's, in the order of their adding. A tied one appears once.
  std::vector<Tensor> parameters() const;
  /// The same with their paths, such as "hidden.weight".
  std::vector<std::pair<std::string, Tensor>> named_parameters() const;
  /// The count of their elements.
  int64_t parameter_count() const;
  /// A table of the modules, with their parameters' shapes and counts. Printing a module gives it.
  std::string summary() const;

  /// The live values of the parameters and buffers by path, detached. Clone it for a snapshot.
  TensorMap state_dict() const;
  /// Copies values in, converting their dtypes. It is all or nothing: the error lists every key
  /// that is missing, unexpected or of the wrong shape.
  ///
  /// Tied tensors stay tied, and one of their keys is enough. Different values under two of them
  /// are refused, strict or not. As in PyTorch, batch norm's `num_batches_tracked` may be left out.
  LoadReport load_state_dict(const TensorMap& state, LoadOptions options = {});

  /// Converts the floating parameters, their gradients and the buffers. Handles stay valid.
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
  ///
  /// Assigning to such a member would leave the old parameter registered. For spool's own modules,
  /// parameters() and state_dict() then throw, as soon as nothing else holds the old one.
  void tie(Tensor& member, const Tensor& shared);

  /// Sets the mode of this module and all below it. Modules start in training mode.
  void train(bool on = true);
  void eval() { train(false); }
  bool is_training() const;

 protected:
  /// Takes a child in. A name is not empty, has no dot, and is used once.
  template <std::derived_from<Module> M>
  M& add(std::string name, M module) {
    auto child = std::make_unique<M>(std::move(module));
    M& added = *child;
    adopt(std::move(name), std::move(child));
    return added;
  }

  /// Makes a floating leaf a parameter, and returns it. Giving two modules one tensor ties them.
  Tensor parameter(std::string name, Tensor initial);

  /// Keeps state that is saved but not trained, such as a running mean. Write to it with assign().
  Tensor buffer(std::string name, const Tensor& initial);

  /// Throws a ValueError if the parameters and children went with a move.
  void require_not_moved() const {
    if (mark_.was_moved()) refuse_as_moved();
  }

 private:
  using Named = std::vector<std::pair<std::string, Tensor>>;

  void adopt(std::string name, std::unique_ptr<Module> child);
  [[noreturn]] void refuse_as_moved() const;
  void check_name(const std::string& name) const;
  void take_name(const std::string& name);
  void collect(const std::string& prefix, bool with_buffers, Named& all) const;
  void check_in_use(const std::string& path, const Tensor& registered) const;
  void find_entries(const Tensor& tensor, std::vector<Tensor*>& entries);

  Named parameters_;
  Named buffers_;
  std::vector<std::pair<std::string, std::unique_ptr<Module>>> children_;
  std::set<std::string> names_;
  detail::MoveMark mark_;
  // Shared with the compiled functions that have read it. A module that was moved from has none.
  std::shared_ptr<bool> training_ = std::make_shared<bool>(true);
};

inline std::string to_string(const Module& module) { return module.summary(); }
std::ostream& operator<<(std::ostream& stream, const Module& module);

/// A module that maps one tensor to another.
struct Layer : Module {
  virtual Tensor forward(const Tensor& x) = 0;
  Tensor operator()(const Tensor& x) {
    require_not_moved();
    return forward(x);
  }
};

}  // namespace spool::nn

template <std::derived_from<spool::nn::Module> M>
struct fmt::formatter<M> : spool::detail::Formatter<spool::nn::Module> {};
