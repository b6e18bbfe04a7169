#pragma once

#include <spool/io/tensor_map.h>
#include <spool/nn/move_mark.h>
#include <spool/nn/optim/schedules.h>

#include <functional>
#include <optional>
#include <span>
#include <string>
#include <vector>

namespace spool::detail {

class Listener;

/// What spool's own optimizers say of a group.
struct GroupTraits {
  /// What becomes of a table's rows whose gradient is zero.
  enum class OtherRows : uint8_t { stepped, unchanged_by_a_step, left_out };
  OtherRows other_rows = OtherRows::stepped;
  double initial_state = 0;
};

}  // namespace spool::detail

namespace spool::optim {

/// Updates parameters in place from their gradients.
///
/// The parameters come in groups, each with its own options. The constructor's is group 0, and a
/// subclass's add_group() makes the others.
///
/// For a 16-bit parameter it keeps a float32 copy, which takes the steps, and float32 state.
class Optimizer {
 public:
  /// Computes the loss, calls backward() on it, and returns it.
  using Closure = std::function<Tensor()>;

  /// What update() is given for one parameter.
  struct Update {
    Tensor& parameter;
    const Tensor& grad;
    std::span<Tensor> state;  ///< one for each of the group's state names; zeros at first
    size_t group;
    int64_t count;  ///< of this parameter's updates, with this one
    double lr;      ///< with the schedule applied
  };

  Optimizer(Optimizer&&) noexcept;
  Optimizer& operator=(Optimizer&&) noexcept;
  virtual ~Optimizer();

  /// Makes every parameter's grad() undefined.
  void zero_grad();
  /// Updates each parameter that requires a gradient and has one.
  virtual void step();
  /// Clears the gradients, runs the closure and takes a step. Returns the loss before the step.
  virtual Tensor step(const Closure& closure);
  /// The count of steps taken so far.
  int64_t steps() const;

  size_t groups() const { return groups_.size(); }
  /// A group's learning rate, before the schedule.
  double lr(size_t group = 0) const;
  /// Sets it for every group, or for one.
  void set_lr(double lr);
  void set_lr(double lr, size_t group);

  /// From now on each step multiplies every group's rate by schedule(steps()). {} removes it.
  void set_schedule(Schedule schedule);
  /// The rate that the next step will use.
  double scheduled_lr(size_t group = 0) const;

  /// The live state, such as "state.0.exp_avg", with the rates and the counts of steps. Parameters
  /// are numbered in the order of their adding. Clone it for a snapshot.
  virtual TensorMap state_dict() const;
  /// Copies in the state of an optimizer that was made in the same way. It is all or nothing.
  virtual void load_state_dict(const TensorMap& state);

 protected:
  explicit Optimizer(std::string name);
  void require_not_moved() const;

  /// Starts a group, in which each parameter keeps a tensor like itself for each state name.
  /// Refuses an empty list, a parameter that is here already, and one that is no floating leaf.
  void add_parameters(std::vector<Tensor> parameters, double lr,
                      std::vector<std::string> state_names, detail::GroupTraits traits = {});

  /// Moves one parameter in place. It runs with recording off.
  virtual void update(const Update& update) = 0;

  // For a subclass that overrides step().
  std::vector<Tensor> parameters() const;
  void count_step();
  /// For state that is no tensor: runs `undo` if the compiled call that is running then fails.
  void on_failure(std::function<void()> undo);
  /// Clears the gradients and runs the closure with recording on.
  Tensor evaluate(const Closure& closure);

 private:
  struct Group {
    double lr;
    std::vector<std::string> state_names;
    detail::GroupTraits traits;
  };

  struct Slot {
    Tensor parameter;
    size_t group;
    int64_t count = 0;
    std::vector<Tensor> state =
        {};              ///< made by the first update, so frozen parameters cost nothing
    Tensor master = {};  ///< a 16-bit parameter in float32
  };

  void require_may_change() const;
  void count_up(int64_t& count);
  size_t checked_group(size_t group) const;
  double schedule_factor() const;
  void prepare_state(Slot& slot);
  void tell_names(detail::Listener& saver, const Slot& slot) const;

  std::string name_;
  detail::SmallVector<Group, 1> groups_;
  std::vector<Slot> slots_;
  Schedule schedule_;
  int64_t steps_ = 0;
  detail::MoveMark mark_;
  detail::Lease lease_;  // of a compiled call that steps it, to its counts where they are
};

}  // namespace spool::optim
