#pragma once

// From the recordings of a function to one graph that stands for them all.

#include <spool/io/tensor_map.h>
#include <spool/onnx/detail/export/fitting.h>
#include <spool/onnx/detail/export/trials.h>

namespace spool::detail::exporting {

/// The names in the file.
struct Naming {
  std::vector<std::string> inputs, outputs;
  AxisNames axes;
  Inputs examples;
  /// A constant that is neither here nor has a name of its own is no initializer.
  std::vector<std::pair<std::string, Tensor>> state;
};

/// Throws a Refusal for the first step that a result needs and that cannot be exported.
onnx::Graph translate(std::span<const Trial> trials, const Naming& naming);

/// Each tensor, and after a ragged one its offsets, as the graph gives them. It takes them so too,
/// except that inputs whose `examples` have the same LoD share the offsets of the first.
Inputs with_offsets(const Inputs& tensors, const Inputs& examples = {});

/// The step that is being translated, in all recordings at once. A form sees no more than this.
class Call {
 public:
  Call(std::span<const Trial> trials, const Naming& naming);

  std::string_view op() const { return step().settings.op; }
  Builder& builder() { return builder_; }
  [[noreturn]] void refuse(std::string_view reason) const { throw Refusal(step(), reason); }

  size_t inputs() const { return step().inputs.size(); }
  /// 16-bit floats come as float32, in which spool too computes with them.
  Term in(size_t input);
  Term in(size_t input, DType dtype) { return as(in(input), dtype); }
  int rank(size_t input) const { return value(step().inputs[input]).shape.rank(); }
  /// Refuses a size that follows a free axis.
  int64_t fixed_size(size_t input, int axis) const;
  /// The op that made an input, or "".
  std::string_view source(size_t input) const;

  size_t outputs() const { return step().outputs.size(); }
  /// In which the first result is computed. A form's results are cast to the op's own dtypes.
  DType dtype() const;
  int result_rank() const { return value(step().outputs[0]).shape.rank(); }
  /// The input axes, counted from the end, that are longer than in the first result.
  Ints shrunk_axes() const;

  kernels::Formula formula() const { return step().settings.formula.value(); }

  // The numbers among the settings, by their index.
  size_t settings() const { return step().settings.numbers.size(); }
  bool is_real(size_t index) const;
  bool is_fixed(size_t index) const;
  /// These refuse one that follows a free axis.
  Scalar fixed(size_t index) const { return only_one_of(setting(index)); }
  int64_t whole(size_t index) const { return fixed(index).to<int64_t>(); }
  bool flag(size_t index) const { return fixed(index).to<bool>(); }
  float real(size_t index) const { return fixed(index).to<float>(); }
  Ints wholes(size_t first) const;
  /// The same for what `read` finds in the first argument, a struct of whole numbers.
  template <class Struct>
  int64_t whole_in(const auto& read) const {
    return only_one_of(across([&](const Recording& each) {
             std::array<int64_t, sizeof(Struct) / sizeof(int64_t)> words{};
             for (size_t i = 0; i < words.size(); ++i)
               words[i] = each.steps[step_].settings.numbers[i].to<int64_t>();
             return Scalar(std::invoke(read, std::bit_cast<Struct>(words)));
           }))
        .template to<int64_t>();
  }
  /// These take any that has a formula, and give it rank 0.
  std::optional<Term> try_number(size_t index, DType dtype = DType::i64);
  Term number(size_t index, DType dtype = DType::i64);
  /// Settings `first` and up, as a list.
  Term numbers(size_t first);

  bool is_ragged(size_t input) const { return !value(step().inputs[input]).lod.empty(); }
  int levels(size_t input) const { return value(step().inputs[input]).lod.levels(); }
  /// A level of an input's LoD.
  Term offsets_of(size_t input, int level = -1);
  /// A level of a LoD among the settings.
  Term offsets(size_t lod = 0, int level = -1);
  /// For an op whose count of rows follows its inputs' values, so that no port promises it.
  void leave_rows_open() { open_sizes_.insert(samples_of(sizes(step().outputs[0], 0))); }
  /// For an op that cuts its result into new sequences: their offsets.
  void set_offsets(const Term& offsets, int level = -1);

 private:
  friend onnx::Graph translate(std::span<const Trial> trials, const Naming& naming);

  /// What `look` finds in each recording.
  template <class Look>
  auto across(Look look) const {
    std::vector<std::invoke_result_t<Look, const Recording&>> found;
    found.reserve(trials_.size());
    for (const Trial& trial : trials_) found.push_back(look(trial.recording));
    return found;
  }

  const Step& step() const { return trials_[0].recording.steps[step_]; }
  const Value& value(size_t index) const { return trials_[0].recording.values[index]; }
  std::vector<Scalar> sizes(size_t index, int axis) const;
  std::vector<Scalar> setting(size_t index) const;
  Scalar only_one_of(const std::vector<Scalar>& samples) const;
  std::vector<Ints> level_of(size_t index, int level) const;

  // translation.cpp: the walk over the steps.
  std::vector<onnx::Port> take_inputs();
  void take_step();
  onnx::Graph take_results(std::vector<onnx::Port> inputs);
  onnx::Axis describe_axis(const std::vector<Scalar>& sizes) const;
  onnx::Port describe(std::string name, size_t index) const;
  onnx::Port describe_offsets(const std::string& name, size_t index, int level) const;

  // call.cpp: from what was seen in each recording to Terms.
  Term term(size_t index);
  Term constant(size_t index);
  Term changing_constant(const Inputs& samples, size_t index);
  void learn_size(const std::vector<Scalar>& sizes, std::function<Term()> term);
  void learn_sizes(size_t index);
  void learn_offsets(const std::vector<Ints>& samples, const Term& offsets);
  std::optional<Term> find_number(const std::vector<Scalar>& samples, DType dtype);
  Term require_number(const std::vector<Scalar>& samples, DType dtype);
  Term find_list(const std::vector<std::vector<Scalar>>& entries, DType dtype = DType::i64);
  Term find_offsets(const std::vector<Ints>& samples);

  std::span<const Trial> trials_;
  const Naming& naming_;
  Builder builder_;
  size_t step_ = 0;
  std::vector<Term> terms_;       // by value
  std::vector<KnownSize> sizes_;  // the latest first
  std::map<Samples, std::string> free_axes_;
  std::set<Samples> open_sizes_;
  std::map<std::vector<Ints>, Term> offsets_;
};

}  // namespace spool::detail::exporting
