#pragma once

// The seam through which an exporter learns what a function means. Instructions are too late for
// that, since they have lost the axes' meaning.

#include <spool/autograd/inputs.h>
#include <spool/core/base/function_ref.h>
#include <spool/core/detail/interception.h>
#include <spool/core/kernels/primitives/formula.h>

#include <optional>
#include <type_traits>
#include <vector>

namespace spool::detail {

/// All that an op takes besides tensors: its numbers in one list, and its LoDs in another.
class Settings {
 public:
  /// Each is a number, an enumerator, a Lod, or a list of numbers.
  template <class... Parts>
  Settings(const Parts&... parts) {
    (add(parts), ...);
  }

  std::vector<Scalar> numbers;
  std::vector<Lod> lods;
  /// The op is this function of its one input.
  std::optional<kernels::Formula> formula;
  /// If not, the op is known only by the ops that it runs, as a user's Operator is.
  bool are_shown = true;

 private:
  template <class Part>
  void add(const Part& part) {
    if constexpr (std::same_as<Part, Lod>) {
      lods.push_back(part);
    } else if constexpr (std::is_enum_v<Part>) {
      numbers.emplace_back(static_cast<int>(part));
    } else if constexpr (std::convertible_to<Part, Scalar>) {
      numbers.emplace_back(part);
    } else {
      for (const auto& item : part) add(item);
    }
  }
};

/// Hears each op of its thread: every Operator, and the functions that call transcribe(). As an
/// Interceptor it also sees what is done to elements behind their backs.
class Transcriber : public kernels::Interceptor {
 public:
  /// `run` does the op's work.
  virtual TensorList hear(std::string_view op, const Inputs& inputs, const Settings& settings,
                          FunctionRef<TensorList()> run) = 0;
  /// False inside an op whose settings are shown, for which the op's name says it all.
  virtual bool is_listening() const = 0;
};

/// The calling thread's, if it is listening.
Transcriber* threads_transcriber();

inline bool transcribing() { return any_interception() && threads_transcriber(); }

/// Makes one op of a function that is no Operator, or that is several. It calls itself:
///
///     if (transcribing()) return transcribe("Roll", {x}, {axis}, [&] { return roll(x, axis); });
template <class Again>
[[gnu::noinline, gnu::cold]] auto transcribe(std::string_view op, const Inputs& inputs,
                                             const Settings& settings, const Again& again) {
  if constexpr (std::same_as<decltype(again()), Tensor>) {
    return threads_transcriber()->hear(op, inputs, settings, [&] { return Inputs{again()}; })[0];
  } else {
    return threads_transcriber()->hear(op, inputs, settings, again);
  }
}

}  // namespace spool::detail
