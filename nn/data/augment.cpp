#include <spool/core/broadcast.h>
#include <spool/nn/data/augment.h>
#include <spool/ops/binary.h>
#include <spool/ops/elementwise/compare.h>
#include <spool/ops/expand.h>
#include <spool/ops/random/random.h>
#include <spool/ops/shapes/factories.h>
#include <spool/ops/shapes/indexing.h>
#include <spool/ops/shapes/joins.h>
#include <spool/ops/shapes/views.h>

namespace spool::nn {
namespace {

// The shape of one number for each image.
Shape one_for_each_image(std::string_view op, const Tensor& images) {
  if (images.rank() < 2 || images.rank() > 4) {
    throw ShapeError("{}: the tensor is {}, not an image or [batch, channels, height, width]", op,
                     images.shape());
  }
  return images.rank() == 4 ? Shape{images.size(0), 1, 1, 1} : Shape();
}

}  // namespace

Tensor random_flip(const Tensor& images, double p) {
  if (!(p >= 0 && p <= 1)) throw ValueError("random_flip: p is {}; it must be in 0 .. 1", p);
  const UseDevice here(images.device());
  const Tensor coins = rand(one_for_each_image("random_flip", images));
  return where(coins < p, flip(images, -1), images);
}

Tensor random_crop(const Tensor& images, Pair size, Pair padding) {
  const Shape draws = one_for_each_image("random_crop", images);
  detail::check_setting("random_crop", "size", size, 1);
  detail::check_setting("random_crop", "padding", padding, 0);
  if (size.height > images.size(-2) + 2 * padding.height ||
      size.width > images.size(-1) + 2 * padding.width) {
    throw ShapeError("random_crop: a window of {} does not fit into {} with a padding of {}", size,
                     images.shape(), padding);
  }
  const UseDevice here(images.device());
  const auto cropped = [&](const Tensor& x, int axis, int64_t count, int64_t margin) {
    const Tensor padded = margin == 0 ? x : pad(x, axis, margin, margin);
    const Tensor starts = randint(0, padded.size(axis) - count + 1, draws);
    const Tensor steps =
        reshape(arange(count), detail::pad_to_rank({}, x.rank()).with_size(axis, count));
    return gather(padded, axis,
                  broadcast_to(starts + steps, padded.shape().with_size(axis, count)));
  };
  return cropped(cropped(images, -2, size.height, padding.height), -1, size.width, padding.width);
}

}  // namespace spool::nn
