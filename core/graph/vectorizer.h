#pragma once

#include <spool/core/detail/interception.h>

#include <mutex>
#include <unordered_map>

namespace spool::detail::graph {

/// A function has done something that cannot be done for all of a batch's samples at once.
struct Unbatchable : ValueError {
  Unbatchable(std::string_view action, bool may_loop)
      : ValueError("vmap: the function {}", action), loops(may_loop) {}
  bool loops;  ///< it means what it would mean in a loop over the samples
};

/// Has a function that is written for one sample compute a batch of them.
///
/// The function sees arrays of one sample. Where their values differ among the samples, their
/// storage has a *twin* with all of those, one sample after the other, and a launch goes to the
/// twins.
class Vectorizer final : public kernels::Interceptor {
 public:
  /// `reads_may_loop` is asked when the host wants a value that differs among the samples. Unless
  /// `draws_differ`, all of them get the same random numbers.
  Vectorizer(int64_t size, bool draws_differ, bool (*reads_may_loop)());

  /// Takes the thread's launches for as long as it lives, and passes them on to what had them.
  class Active {
   public:
    explicit Active(Vectorizer& vectorizer);

   private:
    std::scoped_lock<std::recursive_mutex> lock_;
    Interception interception_;
  };

  // These are for when it is not active.
  /// The sample of a batch that lies along the first axis. It cannot be written to.
  Array enter(const Array& batch);
  /// The batch of a sample. It shares no memory with one that has entered, or left before.
  Array leave(const Array& sample);
  /// All the memory behind a sample that differs, as a list; and a way to give it other memory.
  Array twin_of(const Array& sample) const { return *entries_.at(&sample.storage()).twin; }
  void set_twin(const Array& sample, const Array& twin);
  /// Puts one sample's own values into all the arrays that have a twin.
  void show_sample(int64_t index) const;
  /// Puts NaN there, in case the function has kept one.
  void blank_samples() const;

  int64_t size() const { return size_; }
  bool differs(const Array& array) const;

  Ref<Storage> make_storage(Device device, size_t bytes, DType dtype, bool is_for_host) override;
  void launch(const kernels::Instruction& instruction, kernels::Operands inputs,
              kernels::Operands outputs) override;
  void reach(const Array& array, Access access) override;
  void reach_all() override;

 private:
  struct Entry {
    Array sample;  // all of the storage, as a list
    std::optional<Array> twin = {};
    bool is_written = false;
    bool is_input = false;
    bool has_left = false;
  };

  Entry& entry_for_writing(const Array& array);
  bool draws_anew(const kernels::Instruction& instruction) const;
  void add_twin(Entry& entry);
  Array lifted(const Array& array) const;

  int64_t size_;
  std::optional<RandomState> first_draw_;
  bool (*reads_may_loop_)();
  std::recursive_mutex mutex_;
  kernels::Interceptor* outer_ = nullptr;
  std::unordered_map<const Storage*, Entry> entries_;
  size_t held_bytes_ = 0, sweep_at_ = 0;
};

/// The one that has the calling thread's launches, or null.
inline Vectorizer* vectorizer() { return dynamic_cast<Vectorizer*>(interceptor()); }

/// An operand of a batched launch: with the batch as its first axis, along which it may be
/// expanded.
struct BatchedOperand {
  Array all;
  const Array* shared;  ///< the operand itself, unless it differs among the samples
};

/// Runs an instruction for each sample. Returns false for a fast path that has no rule for these
/// operands.
bool launch_batched(const kernels::Instruction& instruction, std::span<const BatchedOperand> inputs,
                    std::span<const Array> outputs);

}  // namespace spool::detail::graph
