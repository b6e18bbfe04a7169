#include <spool/core/graph/draft.h>
#include <spool/core/graph/form.h>
#include <spool/core/kernels/cpu/loop/slab.h>

#include <algorithm>

namespace spool::detail::graph {
namespace {

using kernels::Finished;

constexpr size_t most_stages = 16;

std::optional<Finished> as_product(const Step& step) {
  if (const auto* finished = std::get_if<Finished>(&step.instruction)) return *finished;
  const auto* matmul = std::get_if<kernels::Matmul>(&step.instruction);
  if (matmul && !matmul->adds && step.outputs[0].is_row_major())
    return Finished{*matmul, step.inputs.size()};
  const auto* convolution = std::get_if<kernels::Convolution>(&step.instruction);
  if (convolution && convolution->form == kernels::Convolution::Form::plain)
    return Finished{*convolution, step.inputs.size()};
  return std::nullopt;
}

// The product with `map` as one more stage, if that goes through all of its result in order.
std::optional<Step> with_stage(const Step& product, const Step& map, size_t argument) {
  std::optional<Finished> finished = as_product(product);
  const Array& result = product.outputs[0];
  const Array& out = map.outputs[0];
  if (!finished || finished->stages.size() == most_stages || !fills_slot(result) ||
      !fills_slot(out) || out.numel() != result.numel() || out.dtype() != result.dtype() ||
      !lie_alike(map.inputs[argument], out))
    return std::nullopt;
  const std::optional<Form> form = form_of(map);
  const Shape shape = finished->as_matrix(result).shape();
  const bool is_flat = form && form->grid.columns == 1;
  if (!is_flat && (!form || form->grid.columns != shape[1] || kernels::cpu::is_narrow(shape[1])))
    return std::nullopt;

  Finished::Stage& stage = finished->stages.emplace_back();
  stage.formula = std::get<kernels::Map>(map.instruction).formula;
  SmallVector<Array, 3> inputs = product.inputs;
  for (size_t i = 0; const auto& [array, down, along, by_segment] : form->inputs) {
    const bool is_result = i++ == argument;
    stage.arguments.push_back(is_result ? Finished::Stage::result : std::ssize(inputs));
    if (is_result) continue;
    inputs.push_back(
        array->view(shape, is_flat ? Strides{down * shape[1], down} : Strides{down, along}));
  }
  return Step{std::move(*finished), std::move(inputs), {result.on(slot_of(out))}};
}

// The last bit of a power depends on its neighbours in a vector, and so on how a product is cut.
bool may_be_stage(const Step& step) {
  const auto* map = std::get_if<kernels::Map>(&step.instruction);
  return map && is_in_table(map->formula) && map->formula != kernels::Formula::pow &&
         step.outputs[0].device().is_cpu() && !slot_of(step.outputs[0]).is_outside();
}

}  // namespace

// The product moves down to its map, since that one's other inputs may be made in between. It does
// not pass another product, or a sum of many would keep them all alive.
void finish_products(Draft& draft) {
  const auto is_product = [](const Step& step) { return as_product(step).has_value(); };
  if (std::ranges::none_of(draft.steps, is_product)) return;
  const std::vector<Usage> usage = draft.usage();
  std::vector<size_t> written_before(draft.slots.size());  // the place after the latest write
  std::vector<bool> is_taken(draft.steps.size());
  size_t after_product = 0;

  for (size_t place = 0; place < draft.steps.size(); ++place) {
    Step& step = draft.steps[place];
    for (size_t argument = 0; may_be_stage(step) && argument < step.inputs.size(); ++argument) {
      const Slot& slot = slot_of(step.inputs[argument]);
      const size_t after = written_before[slot.index];
      const Usage& use = usage[slot.index];
      if (slot.role != Role::local || use.writes != 1 || use.reads != 1 || after == 0 ||
          after != after_product)
        continue;
      const Step& product = draft.steps[after - 1];
      const auto is_stale = [&](const Array& x) {
        return written_before[slot_of(x).index] > after;
      };
      if (written_before[slot_of(step.outputs[0]).index] != 0 ||
          std::ranges::any_of(product.inputs, is_stale))
        continue;
      if (std::optional<Step> both = with_stage(product, step, argument)) {
        step = std::move(*both);
        is_taken[after - 1] = true;
        break;
      }
    }
    if (is_product(step)) after_product = place + 1;
    for (const Array& output : step.outputs) written_before[slot_of(output).index] = place + 1;
  }
  draft.keep_steps([&](const Step& /*step*/, size_t place) { return !is_taken[place]; });
}

}  // namespace spool::detail::graph
