#include <spool/core/kernels/primitives/copy.h>
#include <spool/onnx/detail/export/ragged.h>
#include <spool/onnx/detail/export/translation.h>
#include <spool/ops/shapes/copies.h>

#include <algorithm>
#include <cstring>

namespace spool::detail::exporting {
namespace {

constexpr int64_t most_fitted_entries = 64;
constexpr size_t most_shown_samples = 6;

bool is_same_memory(const Tensor& a, const Tensor& b) {
  const Array &x = a.array(), &y = b.array();
  return &x.storage() == &y.storage() && x.offset() == y.offset() && x.shape() == y.shape() &&
         std::ranges::equal(x.strides(), y.strides());
}

bool holds_the_same(const Tensor& a, const Tensor& b) {
  if (is_same_memory(a, b)) return true;
  if (a.shape() != b.shape()) return false;
  const auto on_the_host = [](const Tensor& x) {
    return kernels::contiguous(kernels::move_to(x.array(), Device()));
  };
  return a.numel() == 0 || std::memcmp(on_the_host(a).bytes(), on_the_host(b).bytes(),
                                       a.numel() * spool::size_of(a.dtype())) == 0;
}

std::vector<Scalar> elements_of(const Tensor& x) {
  const auto list = [&]<class T>(T) {
    const std::vector<T> all = cast(x, dtype_of<T>).template to_vector<T>();
    return std::vector<Scalar>(all.begin(), all.end());
  };
  return is_floating(x.dtype()) ? list(double{}) : list(int64_t{});
}

// From a list for each recording to the samples of each entry.
template <class Number>
std::vector<std::vector<Scalar>> entries_of(const std::vector<std::vector<Number>>& lists) {
  std::vector<std::vector<Scalar>> entries(lists[0].size());
  for (const std::vector<Number>& list : lists) {
    for (size_t i = 0; i < list.size(); ++i) entries[i].emplace_back(list[i]);
  }
  return entries;
}

template <class Look>
std::vector<Scalar> measured(const std::vector<Ints>& samples, Look look) {
  std::vector<Scalar> found;
  found.reserve(samples.size());
  for (const Ints& offsets : samples) found.emplace_back(look(offsets));
  return found;
}

int64_t count_in(const Ints& offsets) { return std::ssize(offsets) - 1; }

int64_t longest_between(const Ints& offsets) {
  int64_t longest = 0;
  for (size_t i = 1; i < offsets.size(); ++i)
    longest = std::max(longest, offsets[i] - offsets[i - 1]);
  return longest;
}

Ints level_in(const Lod& lod, int level) {
  return {lod.level(level).begin(), lod.level(level).end()};
}

}  // namespace

Term Call::in(size_t input) {
  const Term x = term(step().inputs[input]);
  return as(x, arithmetic_dtype(x.dtype));
}

int64_t Call::fixed_size(size_t input, int axis) const {
  const std::vector<Scalar> all = sizes(step().inputs[input], axis);
  if (varies(all)) refuse(fmt::format("needs a fixed size on axis {} of input {}", axis, input));
  return all[0].to<int64_t>();
}

std::string_view Call::source(size_t input) const {
  const int maker = value(step().inputs[input]).step;
  return maker < 0 ? std::string_view() : trials_[0].recording.steps[maker].settings.op;
}

DType Call::dtype() const { return arithmetic_dtype(value(step().outputs[0]).dtype); }

Ints Call::shrunk_axes() const {
  Ints axes;
  for (int axis = -rank(0); axis < 0; ++axis) {
    if (-axis > result_rank() ||
        samples_of(sizes(step().inputs[0], axis)) != samples_of(sizes(step().outputs[0], axis)))
      axes.push_back(axis);
  }
  return axes;
}

bool Call::is_real(size_t index) const { return is_floating(setting(index)[0].dtype()); }

bool Call::is_fixed(size_t index) const { return !varies(setting(index)); }

Scalar Call::only_one_of(const std::vector<Scalar>& samples) const {
  if (varies(samples)) refuse("has a setting that follows a free axis, which ONNX needs fixed");
  return samples[0];
}

Ints Call::wholes(size_t first) const {
  Ints all;
  for (size_t i = first; i < settings(); ++i) all.push_back(whole(i));
  return all;
}

std::optional<Term> Call::try_number(size_t index, DType dtype) {
  return find_number(setting(index), dtype);
}

Term Call::number(size_t index, DType dtype) { return require_number(setting(index), dtype); }

Term Call::numbers(size_t first) {
  std::vector<std::vector<Scalar>> entries;
  for (size_t i = first; i < settings(); ++i) entries.push_back(setting(i));
  return find_list(entries);
}

Term Call::offsets_of(size_t input, int level) {
  return find_offsets(level_of(step().inputs[input], level));
}

Term Call::offsets(size_t lod, int level) {
  return find_offsets(across([&](const Recording& each) {
    return level_in(each.steps[step_].settings.lods[lod], level);
  }));
}

void Call::set_offsets(const Term& offsets, int level) {
  const std::vector<Ints> samples = level_of(step().outputs[0], level);
  learn_offsets(samples, offsets);
  open_sizes_.insert(samples_of(measured(samples, longest_between)));
  leave_rows_open();
}

std::vector<Scalar> Call::sizes(size_t index, int axis) const {
  return across([&](const Recording& each) {
    const Shape& shape = each.values[index].shape;
    return Scalar(shape[axis < 0 ? axis + shape.rank() : axis]);
  });
}

std::vector<Scalar> Call::setting(size_t index) const {
  return across([&](const Recording& each) { return each.steps[step_].settings.numbers[index]; });
}

std::vector<Ints> Call::level_of(size_t index, int level) const {
  return across([&](const Recording& each) { return level_in(each.values[index].lod, level); });
}

Term Call::term(size_t index) {
  if (!terms_[index].builder) terms_[index] = as(constant(index), value(index).dtype);
  return terms_[index];
}

Term Call::constant(size_t index) {
  const Inputs samples = across([&](const Recording& each) { return each.values[index].constant; });
  const Tensor& first = samples[0];
  if (!std::ranges::all_of(samples,
                           [&](const Tensor& each) { return holds_the_same(first, each); }))
    return changing_constant(samples, index);
  for (const auto& [name, tensor] : naming_.state) {
    if (is_same_memory(first, tensor)) return builder_.initializer(name, first);
  }
  if (!first.name().empty()) return builder_.initializer(std::string(first.name()), first);
  return first.requires_grad() ? builder_.initializer("parameter", first)
                               : builder_.constant(first);
}

// One number all over, as from zeros(), or a few numbers that each have a formula.
Term Call::changing_constant(const Inputs& samples, size_t index) {
  const DType dtype = arithmetic_dtype(samples[0].dtype());
  std::vector<std::vector<Scalar>> elements, axes;
  std::vector<Scalar> fills;
  for (const Tensor& sample : samples) {
    const std::vector<Scalar>& all = elements.emplace_back(elements_of(sample));
    fills.push_back(all.empty() ? Scalar(0) : all[0]);
  }
  for (int axis = 0; axis < samples[0].rank(); ++axis) axes.push_back(sizes(index, axis));
  if (std::ranges::none_of(elements, varies))
    return node("Expand", {require_number(fills, dtype), find_list(axes)});
  if (std::ranges::none_of(axes, varies) && samples[0].numel() <= most_fitted_entries)
    return reshaped(find_list(entries_of(elements), dtype), find_list(axes));
  refuse(
      "takes a tensor that was filled on the host, with contents that follow a free axis. Make "
      "it with ops, such as arange and tril.");
}

void Call::learn_size(const std::vector<Scalar>& sizes, std::function<Term()> term) {
  if (!varies(sizes)) return;
  Samples samples = samples_of(sizes);
  std::erase_if(sizes_, [&](const KnownSize& known) { return known.samples == samples; });
  sizes_.insert(sizes_.begin(), {std::move(samples), std::move(term)});
}

void Call::learn_sizes(size_t index) {
  for (int axis = value(index).shape.rank(); axis-- > 0;)
    learn_size(sizes(index, axis), [x = terms_[index], axis] { return size_of(x, axis); });
}

void Call::learn_offsets(const std::vector<Ints>& samples, const Term& offsets) {
  offsets_.insert_or_assign(samples, offsets);
  learn_size(measured(samples, longest_between), [=] { return largest_of(lengths_of(offsets)); });
  learn_size(measured(samples, count_in), [=] { return size_of(offsets, 0) - 1; });
}

std::optional<Term> Call::find_number(const std::vector<Scalar>& samples, DType dtype) {
  if (!varies(samples)) return builder_.number(samples[0], dtype);
  const Samples wanted = samples_of(samples);
  const auto same = std::ranges::find(sizes_, wanted, &KnownSize::samples);
  return same != sizes_.end() ? as(same->term(), dtype) : fit(wanted, sizes_, dtype);
}

Term Call::require_number(const std::vector<Scalar>& samples, DType dtype) {
  if (const std::optional<Term> found = find_number(samples, dtype)) return *found;
  std::string seen;
  std::set<double> shown;
  for (size_t i = 0; i < samples.size() && shown.size() < most_shown_samples; ++i) {
    const auto number = samples[i].to<double>();
    if (shown.insert(number).second)
      seen += fmt::format("\n  {:g} at {}", number, trials_[i].sizes);
  }
  refuse("takes a number that changes, but follows no axis by a formula that spool knows:" + seen);
}

Term Call::find_list(const std::vector<std::vector<Scalar>>& entries, DType dtype) {
  if (dtype == DType::i64 && std::ranges::none_of(entries, varies)) {
    Ints list;
    for (const std::vector<Scalar>& entry : entries) list.push_back(entry[0].to<int64_t>());
    return builder_.list(list);
  }
  std::vector<Part> parts;
  parts.reserve(entries.size());
  for (const std::vector<Scalar>& entry : entries) parts.emplace_back(require_number(entry, dtype));
  return list_of(parts);
}

Term Call::find_offsets(const std::vector<Ints>& samples) {
  if (const auto known = offsets_.find(samples); known != offsets_.end()) return known->second;
  const std::vector<Scalar> counts = measured(samples, count_in);
  if (!varies(counts)) return find_list(entries_of(samples));
  const auto is_even = [](const Ints& each) {
    return each.back() == count_in(each) * longest_between(each);
  };
  if (!std::ranges::all_of(samples, is_even))
    refuse("takes a LoD that was worked out on the host. Make the ragged tensor an input.");
  return up_to(require_number(counts, DType::i64) + 1) *
         require_number(measured(samples, longest_between), DType::i64);
}

}  // namespace spool::detail::exporting
