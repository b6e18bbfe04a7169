// The gradient of a max pooling is zero but at the winners, where the images equal what was pooled.
#include <spool/core/graph/draft.h>
#include <spool/core/graph/form.h>

#include <algorithm>

namespace spool::detail::graph {
namespace {

using kernels::Unpooling;

class UnpoolingRules {
 public:
  explicit UnpoolingRules(Draft& draft) : draft_(draft), usage_(draft.usage()) {}

  // relu_backward(unpooled, images) is the unpooling of relu_backward(grad, pooled). The images are
  // then not needed after the forward pass.
  void mask_first(size_t place) {
    Step& mask = draft_.steps[place];
    const auto* map = std::get_if<kernels::Map>(&mask.instruction);
    if (!map || map->formula != kernels::Formula::relu_backward) return;
    const Array& out = mask.outputs[0];
    Step* const unpool = unpooling_of(mask.inputs[0]);
    const Step* const pool = unpool ? maker_of(unpool->inputs[1]) : nullptr;
    if (!pool || !std::holds_alternative<kernels::Pooling>(pool->instruction)) return;
    const Array& images = mask.inputs[1];
    const Array& pooled = pool->outputs[0];
    const Slot& spread = slot_of(mask.inputs[0]);
    if (spread.role != Role::local || usage_[spread.index].reads != 1 || !maker_of(out) ||
        !maker_of(images) || !maker_of(pooled) || !maker_of(pool->inputs[0]) ||
        &slot_of(images) != &slot_of(pool->inputs[0]) || !lie_alike(images, out) ||
        !lie_alike(mask.inputs[0], out))
      return;

    const Array masked = pooled.on(draft_.add_slot(slot_of(pooled), Role::local));
    const auto first = static_cast<size_t>(unpool - draft_.steps.data());
    usage_.push_back({1, 1, first, first, place});
    Step later{
        unpool->instruction, {masked, unpool->inputs[1]}, {unpool->outputs[0].on(slot_of(out))}};
    *unpool = {*map, {unpool->inputs[0], pooled}, {masked}};
    mask = std::move(later);
  }

  // Unpooling keeps each channel's sum, which is a bias's gradient.
  void sum_first(Step& step) const {
    const auto* reduce = std::get_if<kernels::Reduce>(&step.instruction);
    if (!reduce || reduce->reducer != kernels::Reducer::sum) return;
    const Step* unpool = unpooling_of(step.inputs[0]);
    const std::optional<Form> form = unpool ? form_of(step) : std::nullopt;
    if (!form || !maker_of(unpool->inputs[0]) || reduce->shape != step.inputs[0].shape()) return;
    const Array& grad = unpool->inputs[0];
    const int64_t channels = grad.size(3);
    if (form->grid.columns != channels || form->inputs[0].row_stride != channels ||
        form->output.row_stride != 0 || form->output.column_stride != 1)
      return;
    const Shape shape = {grad.numel() / channels, channels};
    step = {kernels::Reduce{kernels::Reducer::sum, shape, {0, 1}},
            {grad.view(shape, {channels, 1})},
            {step.outputs[0].view({1, channels}, {channels, 1})}};
  }

 private:
  // The one step that writes to a slot, of which `x` shows all.
  Step* maker_of(const Array& x) const {
    const Usage& usage = usage_[slot_of(x).index];
    if (slot_of(x).is_outside() || usage.writes != 1 || !fills_slot(x)) return nullptr;
    return &draft_.steps[usage.first_write];
  }

  Step* unpooling_of(const Array& x) const {
    Step* step = maker_of(x);
    const bool has_winners =
        step && std::holds_alternative<Unpooling>(step->instruction) && step->inputs.size() == 2;
    return has_winners ? step : nullptr;
  }

  Draft& draft_;
  std::vector<Usage> usage_;
};

}  // namespace

void work_before_unpooling(Draft& draft) {
  const auto unpools = [](const Step& x) {
    return std::holds_alternative<Unpooling>(x.instruction);
  };
  if (std::ranges::none_of(draft.steps, unpools)) return;
  UnpoolingRules rules(draft);
  for (size_t place = 0; place < draft.steps.size(); ++place) {
    rules.mask_first(place);
    rules.sum_first(draft.steps[place]);
  }
}

}  // namespace spool::detail::graph
