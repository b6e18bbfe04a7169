#pragma once

// Matchers for Catch2, version 2 or 3. This header is opt-in, and comes after Catch2's own.
//
//     CHECK_THAT(net(x), is_close_to(expected));
//     CHECK_THAT(f, has_right_gradients({x, w}));

#include <spool/autograd/state.h>
#include <spool/spool.h>

#include <string>
#include <utility>

#if defined(TWOBLUECUBES_SINGLE_INCLUDE_CATCH_HPP_INCLUDED) || \
    !__has_include(<catch2/catch_test_macros.hpp>)
#include <catch2/catch.hpp>
namespace spool::detail {
using Catch::MatcherBase;
}
#else
#include <catch2/catch_test_macros.hpp>
#include <catch2/matchers/catch_matchers.hpp>
namespace spool::detail {
using Catch::Matchers::MatcherBase;
}
#endif

namespace spool {

namespace detail {

class CloseMatcher final : public MatcherBase<Tensor> {
 public:
  CloseMatcher(Tensor expected, Tolerance tolerance)
      : expected_(std::move(expected)), tolerance_(tolerance) {}

  bool match(const Tensor& actual) const override {
    fault_ = find_fault(actual);
    return fault_.empty();
  }

  std::string describe() const override { return "is close to\n" + to_string(expected_) + fault_; }

 private:
  std::string find_fault(const Tensor& actual) const {
    if (!actual.defined()) return "\nbut it is undefined";
    if (actual.shape() != expected_.shape()) {
      return "\nbut its shape is " + to_string(actual.shape()) + ", not " +
             to_string(expected_.shape());
    }
    if (!expected_.lod().empty() && actual.lod() != expected_.lod())
      return "\nbut its LoD is " + to_string(actual.lod());

    const StateScope quiet({.recording = false});
    const Tensor have = flatten(cast(to(with_lod(actual, {}), Device()), DType::f64));
    const Tensor want = flatten(cast(to(with_lod(expected_, {}), Device()), DType::f64));
    const Tensor far = logical_not(isclose(have, want, tolerance_));
    if (!any(far).item<bool>()) return "";
    const auto worst = argmax(where(far, abs(have - want), -1)).item<int64_t>();
    const auto count = sum(far).item<int64_t>();
    const auto got = select(have, 0, worst).item<double>();
    const auto due = select(want, 0, worst).item<double>();
    const Shape position = unravel(worst, actual.shape());
    return format_message("\nbut {} of its elements differ. The worst is {}: {}, not {}",
                          fmt::make_format_args(count, position, got, due));
  }

  Tensor expected_;
  Tolerance tolerance_;
  mutable std::string fault_;
};

class GradientMatcher final : public MatcherBase<Function> {
 public:
  GradientMatcher(Inputs inputs, GradcheckOptions options)
      : inputs_(std::move(inputs)), options_(options) {}

  bool match(const Function& f) const override { return keep(gradcheck(f, inputs_, options_)); }
  bool match(const std::function<Tensor()>& loss) const {
    return keep(gradcheck(loss, inputs_, options_));
  }

  std::string describe() const override { return "has right gradients\n" + report_; }

 private:
  bool keep(const GradcheckReport& report) const {
    report_ = report.to_string();
    return static_cast<bool>(report);
  }

  Inputs inputs_;
  GradcheckOptions options_;
  mutable std::string report_;
};

}  // namespace detail

/// Matches a tensor of the same shape, with close values, and with the LoD if `expected` has one.
/// The default tolerance suits float32. A failure names the worst element.
inline detail::CloseMatcher is_close_to(Tensor expected,
                                        Tolerance tolerance = {.rtol = 1e-5, .atol = 1e-6}) {
  return {std::move(expected), tolerance};
}

/// Matches a function of `inputs`, or a loss over these parameters, that passes gradcheck. A
/// failure prints the report.
inline detail::GradientMatcher has_right_gradients(Inputs inputs, GradcheckOptions options = {}) {
  return {std::move(inputs), options};
}

}  // namespace spool
