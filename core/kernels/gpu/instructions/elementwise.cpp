#include <spool/core/kernels/gpu/call.h>
#include <spool/core/kernels/gpu/run.h>

#include <algorithm>

namespace spool::detail::kernels::gpu {
namespace {

void run_map(Gpu& gpu, std::optional<Formula> formula, const Array& out, Operands inputs) {
  std::array<const Array*, 4> arrays = {&out};
  std::ranges::copy(inputs, arrays.begin() + 1);
  Call call(gpu, {"map", "map", inputs[0]->dtype(), out.dtype(), formula});
  call.guard(out).walk(out.shape(), out.memory_order(), std::span(arrays).first(inputs.size() + 1));
  for (const Array* input : inputs) call.numbers({value_on_host(*input)});
  call.run(out.numel());
}

// The state has three places, of which some may be empty.
void run_step(Gpu& gpu, std::string_view kernel, Operands inputs, Operands outputs,
              double weight_decay, std::initializer_list<Scalar> settings) {
  const Array& weight = *outputs[0];
  Call(gpu, {"optimizers", kernel, weight.dtype()})
      .guard(weight)
      .walk(weight.shape(), weight.memory_order(),
            {inputs[0], &weight, outputs.optional(1), outputs.optional(2), outputs.optional(3)})
      .numbers({weight_decay})
      .numbers(settings)
      .run(weight.numel());
}

}  // namespace

void run(Gpu& gpu, const Copy& /*instruction*/, Operands inputs, Operands outputs) {
  const Array& out = *outputs[0];
  if (!inputs[0]->device().is_cpu()) return run_map(gpu, {}, out, inputs);
  const Array converted = number(value_on_host(*inputs[0]), arithmetic_dtype(out.dtype()));
  run_map(gpu, {}, out, {&converted});
}

void run(Gpu& gpu, const Map& instruction, Operands inputs, Operands outputs) {
  run_map(gpu, instruction.formula, *outputs[0], inputs);
}

void run(Gpu& gpu, const Ramp& instruction, Operands /*inputs*/, Operands outputs) {
  const Array& out = *outputs[0];
  Call(gpu, {"ramp", "ramp", instruction.is_whole() ? DType::i64 : gpu.widest(), out.dtype()})
      .dense(outputs)
      .integers({out.numel()})
      .numbers({instruction.start, instruction.step})
      .run(out.numel());
}

void run(Gpu& gpu, const Random& instruction, Operands /*inputs*/, Operands outputs) {
  const Array& out = *outputs[0];
  const auto& [distribution, taken, low, high, forks] = instruction;
  const RandomState start = instruction.stream();
  Call(gpu, {"random", "draw", out.dtype()})
      .dense(outputs)
      .integers({out.numel(), static_cast<int64_t>(start.seed), static_cast<int64_t>(start.counter),
                 distribution == Distribution::normal ? 1 : 0, low, high})
      .run((out.numel() + 1) / 2);
}

void run(Gpu& gpu, const DropoutFactors& instruction, Operands /*inputs*/, Operands outputs) {
  const Array& out = *outputs[0];
  Call(gpu, {"random", "drop", out.dtype()})
      .dense(outputs)
      .integers({out.numel(), static_cast<int64_t>(instruction.seed), instruction.first,
                 static_cast<int64_t>(instruction.threshold())})
      .numbers({instruction.kept()})
      .run(out.numel());
}

void run(Gpu& gpu, const SgdStep& instruction, Operands inputs, Operands outputs) {
  const auto [lr, momentum, weight_decay, nesterov] = instruction;
  run_step(gpu, "sgd", inputs, outputs, weight_decay, {lr, momentum, nesterov});
}

void run(Gpu& gpu, const AdamStep& instruction, Operands inputs, Operands outputs) {
  const auto [lr, beta1, beta2, eps, weight_decay, decoupled_decay, count] = instruction;
  run_step(gpu, "adam", inputs, outputs, weight_decay,
           {instruction.unbiased_lr(), 1 - beta1, beta2, 1 - beta2, instruction.unbiasing_of_root(),
            eps, instruction.shrink()});
}

void run(Gpu& gpu, const RmspropStep& instruction, Operands inputs, Operands outputs) {
  const auto [lr, alpha, eps, weight_decay, momentum, centered] = instruction;
  const std::array<const Array*, 4> placed = {outputs[0], outputs[1],
                                              centered ? outputs[2] : nullptr,
                                              momentum != 0 ? outputs.back() : nullptr};
  run_step(gpu, "rmsprop", inputs, placed, weight_decay, {lr, alpha, 1 - alpha, eps, momentum});
}

void run(Gpu& gpu, const AdagradStep& instruction, Operands inputs, Operands outputs) {
  run_step(gpu, "adagrad", inputs, outputs, instruction.weight_decay,
           {instruction.decayed_lr(), instruction.eps});
}

}  // namespace spool::detail::kernels::gpu
