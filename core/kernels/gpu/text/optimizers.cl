// Each step is one pass over a parameter, its gradient and its state, of which `first`, `second`
// and `third` may be null. The share that a mean takes of a new value comes as an argument, since
// 1 - 0.999 is far from exact in float32.

#define STEP_ARRAYS                                                                       \
  GUARD, Grid grid, STRIDED(const T, grads), STRIDED(T, weights), STRIDED(T, first), \
      STRIDED(T, second), STRIDED(T, third), A decay
#define READ_WEIGHT_AND_GRAD(i)     \
  const A weight = AT(weights, i); \
  const A grad = decay != 0 ? fma(decay, weight, AT(grads, i)) : AT(grads, i)

KERNEL sgd(STEP_ARRAYS, A lr, A momentum, A nesterov) {
  RETURN_AFTER_FAULT();
  FOR_EACH(i, grid.count) {
    READ_WEIGHT_AND_GRAD(i);
    A direction = grad;
    if (first) {
      const A velocity = fma(momentum, AT(first, i), grad);
      AT(first, i) = velocity;
      direction = nesterov != 0 ? fma(momentum, velocity, grad) : velocity;
    }
    AT(weights, i) = fma(-lr, direction, weight);
  }
}

KERNEL adam(STEP_ARRAYS, A lr, A share1, A beta2, A share2, A root_scale, A eps, A shrink) {
  RETURN_AFTER_FAULT();
  FOR_EACH(i, grid.count) {
    READ_WEIGHT_AND_GRAD(i);
    const A mean = fma(share1, grad - AT(first, i), AT(first, i));
    A mean_square = fma(share2 * grad, grad, beta2 * AT(second, i));
    AT(first, i) = mean;
    AT(second, i) = mean_square;
    if (third) AT(third, i) = mean_square = maximum(AT(third, i), mean_square);
    AT(weights, i) = fma(-lr, mean / fma(sqrt(mean_square), root_scale, eps), weight * shrink);
  }
}

// The state is the mean square, the mean and the velocity.
KERNEL rmsprop(STEP_ARRAYS, A lr, A alpha, A share, A eps, A momentum) {
  RETURN_AFTER_FAULT();
  FOR_EACH(i, grid.count) {
    READ_WEIGHT_AND_GRAD(i);
    A variance = fma(share * grad, grad, alpha * AT(first, i));
    AT(first, i) = variance;
    if (second) {
      const A mean = fma(share, grad - AT(second, i), AT(second, i));
      AT(second, i) = mean;
      variance = maximum(fma(-mean, mean, variance), (A)0);
    }
    A direction = grad / (sqrt(variance) + eps);
    if (third) {
      direction = fma(momentum, AT(third, i), direction);
      AT(third, i) = direction;
    }
    AT(weights, i) = fma(-lr, direction, weight);
  }
}

KERNEL adagrad(STEP_ARRAYS, A lr, A eps) {
  RETURN_AFTER_FAULT();
  FOR_EACH(i, grid.count) {
    READ_WEIGHT_AND_GRAD(i);
    const A squares = fma(grad, grad, AT(first, i));
    AT(first, i) = squares;
    AT(weights, i) = fma(-lr, grad / (sqrt(squares) + eps), weight);
  }
}
