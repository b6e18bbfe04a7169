#include <spool/onnx/detail/export/fitting.h>

#include <algorithm>
#include <cmath>
#include <numeric>

namespace spool::detail::exporting {
namespace {

constexpr double exact_in_float = 1 << 24;

// Sizes with their products of two and three, their sums and their differences.
std::vector<KnownSize> combinations(const std::vector<KnownSize>& sizes) {
  const auto combined = [](const KnownSize& a, const KnownSize& b, auto op) {
    KnownSize both{a.samples, [=] { return op(a.term(), b.term()); }};
    std::ranges::transform(a.samples, b.samples, both.samples.begin(), op);
    return both;
  };
  std::vector<KnownSize> all = sizes;
  std::vector<KnownSize> later;
  for (size_t i = 0; i < sizes.size(); ++i) {
    for (size_t j = i; j < sizes.size(); ++j) {
      all.push_back(combined(sizes[i], sizes[j], std::multiplies()));
      for (size_t k = j; k < sizes.size(); ++k)
        later.push_back(combined(all.back(), sizes[k], std::multiplies()));
      if (i == j) continue;
      later.push_back(combined(sizes[i], sizes[j], std::plus()));
      later.push_back(combined(sizes[i], sizes[j], std::minus()));
    }
  }
  all.insert(all.end(), later.begin(), later.end());
  return all;
}

// A quotient, a remainder, or a size that is rounded to a multiple.
struct StepFunction {
  int64_t divisor, lead, rise, slope, base = 0;

  template <class Size>
  Size of(const Size& s) const {
    return (s + lead) / divisor * rise + s * slope + base;
  }
  double operator()(double s) const { return static_cast<double>(of(static_cast<int64_t>(s))); }

  bool runs_like(const StepFunction& other) const {
    for (int64_t s = 0; s <= 2 * divisor; ++s) {
      if (of(s) != other.of(s)) return false;
    }
    return divisor == other.divisor;
  }
};

// One number against one size. Each rule takes its constants from the size's extremes, and has to
// hold for all samples.
class Fitter {
 public:
  Fitter(const Samples& wanted, const KnownSize& size, DType dtype)
      : wanted_(wanted),
        size_(size),
        dtype_(dtype),
        low_(std::ranges::min_element(size.samples) - size.samples.begin()),
        high_(low_) {
    for (size_t i = 0; i < wanted.size(); ++i) {
      const bool may_be_rounded = dtype == DType::f32 && std::abs(wanted[i]) > exact_in_float;
      if (s(i) > s(high_) && !may_be_rounded) high_ = i;
    }
  }

  std::optional<Term> same() const { return whole_line(1, 0); }
  std::optional<Term> multiple() const { return whole_line(wanted_[high_] / s(high_), 0); }
  std::optional<Term> line() const { return whole_line(slope(), intercept()); }

  // For a function that runs only where the division leaves no rest, as with patches.
  std::optional<Term> fraction() const {
    if (!(std::abs(wanted_[high_]) + std::abs(wanted_[low_]) + std::abs(s(high_)) < 1e15))
      return {};
    const int64_t rise = std::llround(wanted_[high_] - wanted_[low_]);
    const int64_t run = std::llround(s(high_) - s(low_));
    if (rise == 0 || run == 0) return {};
    const int64_t a = rise / std::gcd(rise, run), d = run / std::gcd(rise, run);
    const int64_t b = std::llround(wanted_[low_] * d - s(low_) * a);
    if (!holds([&](double x) { return (x * a + b) / d; })) return {};
    return (size_.term() * a + b) / d;
  }

  // As for a picture that is scaled by 3 / 2.
  std::optional<Term> ratio() const {
    constexpr int64_t largest_divisor = 16;
    for (int64_t d = 2; d <= largest_divisor && s(low_) >= 0; ++d) {
      const double a = std::round(wanted_[high_] / s(high_) * d);
      for (const int64_t lead : {int64_t{0}, d - 1, d / 2}) {
        if (a > 1 && holds([&](double x) { return std::floor((a * x + lead) / d); }))
          return (size_.term() * a + lead) / d;
      }
    }
    return {};
  }

  // Samples say little about the sizes between them, so it has to be the only one that fits.
  std::optional<Term> quotient() const {
    constexpr int64_t largest_divisor = 4096;
    std::optional<StepFunction> found;
    for (int64_t d = 2; d <= largest_divisor && s(low_) >= 0; ++d) {
      for (const auto& [rise, slope] :
           {std::pair<int64_t, int64_t>{1, 0}, {-1, 0}, {-1, 1}, {d, 0}, {-d, 1}, {d, -1}}) {
        for (const int64_t lead : {int64_t{0}, d - 1}) {
          StepFunction stairs = {d, lead, rise, slope};
          stairs.base = std::llround(wanted_[low_] - stairs(s(low_)));
          if (!holds(stairs)) continue;
          if (!found) found = stairs;
          if (!found->runs_like(stairs)) return {};
        }
      }
    }
    return found ? std::optional(found->of(size_.term())) : std::nullopt;
  }

  std::optional<Term> clipped() const {
    const double top = wanted_[high_];
    const double excess = s(high_) - top;
    if (top != std::round(top)) return {};
    if (holds([&](double x) { return std::min(x, top); })) return node("Min", {size_.term(), top});
    if (holds([&](double x) { return std::max(x - excess, 0.0); }))
      return node("Max", {size_.term() - excess, 0});
    const double goal = s(low_) + wanted_[low_];
    if (holds([&](double x) { return std::max(goal - x, 0.0); }))
      return node("Max", {goal - size_.term(), 0});
    return {};
  }

  std::optional<Term> power() const {
    for (const double b : {0.0, -1.0, 1.0}) {
      for (const double p : {1.0, -1.0, 0.5, -0.5}) {
        const double a = wanted_[high_] / std::pow(s(high_) + b, p);
        if (is_floating(dtype_) && nearly_holds([&](double x) { return a * std::pow(x + b, p); }))
          return a * node("Pow", {real_size() + b, p});
      }
    }
    return {};
  }

  std::optional<Term> real_line() const {
    const double a = slope();
    const double b = intercept();
    if (!is_floating(dtype_) || !nearly_holds([&](double x) { return a * x + b; })) return {};
    return a * real_size() + b;
  }

 private:
  double s(size_t index) const { return size_.samples[index]; }
  double slope() const { return (wanted_[high_] - wanted_[low_]) / (s(high_) - s(low_)); }
  double intercept() const { return wanted_[low_] - slope() * s(low_); }
  Term real_size() const { return as(size_.term(), dtype_ == DType::f64 ? dtype_ : DType::f32); }

  // A number that met a float32 tensor has been rounded.
  bool holds(auto rule) const {
    const auto equal = [&](double a, double b) {
      return a == b || (dtype_ == DType::f32 && static_cast<float>(a) == b);
    };
    return std::ranges::equal(size_.samples, wanted_, equal, rule);
  }

  bool nearly_holds(auto rule) const {
    const auto near = [](double a, double b) { return std::abs(a - b) <= 1e-6 * std::abs(b); };
    return std::ranges::equal(size_.samples, wanted_, near, rule);
  }

  std::optional<Term> whole_line(double a, double b) const {
    if (a != std::round(a) || b != std::round(b) || !holds([&](double x) { return a * x + b; }))
      return {};
    const Term product = a == 1 ? size_.term() : size_.term() * a;
    return b == 0 ? product : product + b;
  }

  const Samples& wanted_;
  const KnownSize& size_;
  DType dtype_;
  size_t low_, high_;
};

}  // namespace

Samples samples_of(const std::vector<Scalar>& numbers) {
  Samples samples(numbers.size());
  std::ranges::transform(numbers, samples.begin(), &Scalar::to<double>);
  return samples;
}

bool varies(const std::vector<Scalar>& numbers) {
  const Samples samples = samples_of(numbers);
  return std::ranges::any_of(samples, [&](double each) {
    return each != samples[0] && !(std::isnan(each) && std::isnan(samples[0]));
  });
}

std::optional<Term> fit(const Samples& wanted, const std::vector<KnownSize>& sizes, DType dtype) {
  const std::vector<KnownSize> all = combinations(sizes);
  for (const auto rule :
       {&Fitter::same, &Fitter::multiple, &Fitter::line, &Fitter::power, &Fitter::real_line,
        &Fitter::fraction, &Fitter::clipped, &Fitter::ratio, &Fitter::quotient}) {
    for (const KnownSize& size : all) {
      if (const auto term = (Fitter(wanted, size, dtype).*rule)()) return as(*term, dtype);
    }
  }
  return {};
}

}  // namespace spool::detail::exporting
