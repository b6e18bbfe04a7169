#pragma once

// Small computations that between them launch every instruction, in the forms that take a kernel
// down its different ways. Each makes its inputs on the default device.
#include <spool/core/kernels/launch.h>

#include <cmath>

#include "support/devices.h"

namespace table {

namespace kernels = detail::kernels;
using kernels::Formula;
using Results = std::vector<Tensor>;

struct Case {
  std::string name;
  Computation compute;
};

inline Tensor column_major(const Tensor& x) { return relaid(x, Layout::column_major); }

/// From -4 up to 4. Whole numbers repeat, so there are ties.
inline Tensor numbers(const Shape& shape, DType dtype) {
  return is_floating(dtype) ? rand(shape, dtype) * 8 - 4 : cast(randint(-4, 4, shape), dtype);
}

inline Tensor leaf(const Shape& shape, DType dtype) {
  return numbers(shape, dtype).set_requires_grad();
}

/// y, and its gradients from a random seed.
inline Results with_gradients(const Tensor& y, const Inputs& leaves) {
  Results results = grad(y, leaves, {.seed = numbers(y.shape(), y.dtype())});
  results.push_back(y);
  return results;
}

inline void append(Results& results, const Results& more) {
  results.insert(results.end(), more.begin(), more.end());
}

inline size_t inputs_of(Formula formula) {
  using enum Formula;
  for (const Formula each :
       {clamp, add_product, add_chain, lerp, logaddexp_backward, leaky_relu_backward, elu_backward,
        log_softmax, softmax_backward, log_softmax_backward}) {
    if (formula == each) return 3;
  }
  return formula < add ? 1 : 2;
}

inline Results map_case(Formula formula, DType dtype) {
  const auto apply = [&](const Results& x) {
    const std::array arrays = {&x[0].array(), &x[1].array(), &x[2].array()};
    return Tensor(kernels::map(formula, std::span(arrays).first(inputs_of(formula))));
  };
  Results results = {
      apply({column_major(numbers({5, 67}, dtype)), numbers({67}, dtype), numbers({5, 1}, dtype)}),
      apply({numbers({300}, dtype), Tensor(kernels::number(2, dtype)),
             Tensor(kernels::number(3, dtype))})};
  if (is_floating(dtype)) {
    const Tensor edges = tensor({0, 1, -1, INFINITY, -INFINITY, NAN}, dtype);
    results.push_back(apply({edges, reshape(edges, {-1, 1}), ones({}, dtype)}));
  }
  return results;
}

inline Results copies(DType dtype) {
  const Tensor x = numbers({3, 4, 5}, dtype);
  // Nine axes that cannot be merged are more than the usual kernel has room for.
  const Tensor deep = column_major(numbers({2, 2, 2, 2, 2, 2, 2, 2, 2}, dtype));
  return {contiguous(permute(x, {2, 0, 1})),
          flip(x, {0, 2}),
          tile(x, {2, 1, 1}),
          full({1500}, 1, dtype),
          contiguous(deep),
          concat({x, x}, 1),
          where(x > 0, x, select(x, 0, 0)),
          tril(x, -1),
          triu(x, 2)};
}

inline Results casts(DType from, const std::vector<DType>& dtypes) {
  const Tensor x = is_floating(from) ? tensor({-2.7, 0, 0.5, 300, 3e9, -1e30, INFINITY, NAN}, from)
                                     : tensor({-300, 0, 1, 256, (int64_t{1} << 53) + 1}, from);
  Results results;
  for (const DType dtype : dtypes) results.push_back(cast(x, dtype));
  return results;
}

inline Results reductions(DType dtype) {
  Results results;
  const auto add = [&](kernels::Reducer reducer, const Tensor& x, const Shape& shape) {
    results.emplace_back(kernels::reduce(reducer, x.array(), shape));
  };
  using enum kernels::Reducer;
  const Tensor x = abs(numbers({3, 70, 5}, dtype));
  for (const Shape& shape : {Shape(), {5}, {70, 1}, {3, 1, 5}, {3, 70, 1}, {3, 70, 5}}) {
    for (const auto reducer : {sum, max, min}) add(reducer, column_major(x), shape);
    results.emplace_back(kernels::multiply_and_sum(x.array(), select(x, 0, 0).array(), shape));
  }
  add(product, x, {3, 70, 1});
  add(sum, abs(numbers({20000}, dtype)), {});  // these two are cut into parts
  add(sum, abs(numbers({5000, 3}, dtype)), {3});
  add(sum, numbers({0, 3}, dtype), {3});
  add(max, numbers({3, 0}, dtype), {3, 1});
  Tensor spoilt = numbers({4, 300}, dtype);
  if (is_floating(dtype)) spoilt = where(rand({4, 300}) < 0.004, NAN, spoilt);
  for (const int axis : {0, 1})
    append(results, {argmax(spoilt, axis), argmin(spoilt, axis), spool::max(spoilt, axis)});
  return results;
}

inline Results orders(DType dtype) {
  Tensor x = numbers({2, 600}, dtype);
  if (is_floating(dtype)) x = where(rand({600}) < 0.01, NAN, round(x * 4));
  return {argsort(x, 1),
          argsort(x, 0),
          argsort(x, 1, {.descending = true}),
          topk(x, 3).indices,
          argsort(slice(x, 1, 0, 128), 1),
          argsort(slice(x, 1, 0, 129), 1),
          searchsorted(sort(x, 1).values, x),
          searchsorted(sort(x, 1).values, x, {.right = true})};
}

inline Results scans(DType dtype) {
  const Tensor x = abs(numbers({3, 700, 2}, is_floating(dtype) ? dtype : DType::i64));
  const Tensor links = cast(rand({3, 699, 2}) * 1.5, x.dtype());
  return {cumsum(x, 0),
          cumsum(x, 1),
          cumsum(flatten(x), 0),
          Tensor(kernels::running_sum(x.array(), 1, true)),
          Tensor(kernels::linked_scan(x.array(), links.array(), 1, false)),
          Tensor(kernels::linked_scan(x.array(), links.array(), 1, true))};
}

inline Results indexing(DType dtype) {
  const Tensor x = column_major(numbers({7, 5}, dtype));
  const Tensor grid = randint(0, 5, {6, 9});
  const Tensor list = randint(0, 2, {700});
  return {gather(x, 1, grid),
          index_select(x, 0, list),
          scatter(x, 1, grid, numbers({6, 9}, dtype)),
          scatter_add(x, 1, grid, numbers({6, 9}, dtype)),
          index_add(x, 0, list, abs(numbers({700, 5}, dtype))),
          one_hot(grid, 5, dtype)};
}

inline Results sequences(DType dtype) {
  Results results;
  for (const Lod& lod : {Lod::from_lengths({{3, 0, 300, 1, 0}}), Lod::from_lengths({{20000}})}) {
    for (const int64_t width : {1, 3}) {
      const Tensor x = with_lod(abs(numbers({lod.rows(), width}, dtype)), lod);
      append(results, {sequence_pool(x, Pool::sum), sequence_pad(x, 3),
                       Tensor(kernels::find_segment_peaks(x.array(), lod.level(0))),
                       sequence_expand(numbers({lod.sequences(), width}, dtype), lod)});
      const Tensor ids = randint(0, 5, {lod.rows()});
      results.emplace_back(kernels::find_group_peaks(x.array(), ids.array(), 6));
    }
  }
  return results;
}

inline Results products(DType dtype) {
  const Tensor a = numbers({2, 3, 17, 9}, dtype);
  const Tensor b = numbers({9, 33}, dtype);
  Results results = {matmul(a, b),
                     matmul(column_major(a), column_major(b)),
                     matmul(a, numbers({3, 9, 1}, dtype)),
                     matmul(transpose(a, 2, 3), a),
                     matmul(slice(b, 1, 1, 30, 2), numbers({15}, dtype)),
                     matmul(numbers({9}, dtype), b),
                     matmul(numbers({2, 0}, dtype), numbers({0, 3}, dtype)),
                     linear(a, transpose(b, 0, 1), numbers({33}, dtype))};
  // What the result's memory held before must not show through.
  for (const int64_t size : {5, 130}) {
    const Tensor out = full({size, size}, NAN, dtype);
    const Tensor square = numbers({size, size}, dtype);
    kernels::matmul_into(out.array(), square.array(), square.array(), nullptr);
    results.push_back(out);
  }
  return results;
}

inline Results draws(DType dtype) {
  return {rand({301}, dtype),
          randn({301}, dtype),
          randint(-5, INT64_MAX, {301}),
          randperm(50),
          dropout(ones({301}, dtype), 0.3),
          arange(-3, 900, 7, dtype),
          linspace(-1, 2, 31, dtype),
          Tensor(kernels::count_up_to(cumsum(round(rand({3, 9}, dtype)), 1).array(),
                                      round(numbers({3, 20}, dtype)).array()))};
}

inline Results broadcast_products(DType dtype) {
  Results results;
  for (const Shape& other : {Shape{70}, {64, 1}, {1}}) {
    const Inputs in = {leaf({64, 70}, dtype), leaf(other, dtype)};
    append(results, with_gradients(in[0] * in[1], in));
  }
  const Inputs in = {leaf({64, 1}, dtype), leaf({70}, dtype)};
  append(results, with_gradients(in[0] * in[1], in));
  return results;
}

inline Results rows(DType dtype) {
  Results results;
  for (const int64_t width : {3, 1100}) {
    const Inputs in = {leaf({9, width}, dtype), leaf({width}, dtype), leaf({width}, dtype)};
    append(results, with_gradients(layer_norm(in[0], in[1], in[2]), in));
    append(results, with_gradients(rms_norm(in[0], in[1]), {in[0], in[1]}));
    const Tensor masked = where(expand_dims(equal(arange(9), 2), 1), -INFINITY, in[0]);
    for (const int axis : {0, 1})
      append(results, {softmax(masked, axis), log_softmax(masked, axis)});
  }
  // Rows whose squares overflow and underflow, beside a usual one.
  const double far = dtype == DType::f32 ? 1e25 : 1e200;
  const Tensor units = tensor({{far}, {1 / far}, {1}}, dtype);
  const Tensor extreme = leaf({3, 40}, dtype).detach() * units;
  append(results, {layer_norm(extreme, {}, {}, 0), norm(extreme, 1, true) / units});
  const Tensor logits = leaf({300, 5}, dtype);
  const CrossEntropyOptions options = {
      .ignore_index = 1, .label_smoothing = 0.1, .weight = rand({5}, dtype)};
  append(results, with_gradients(cross_entropy(logits, randint(0, 5, {300}), options), {logits}));
  return results;
}

inline Results images(DType dtype) {
  Results results;
  for (const Layout layout : {Layout::dense, Layout::column_major}) {
    const Tensor x = relaid(leaf({2, 4, 7, 6}, dtype), layout);
    for (const int64_t groups : {1, 2, 4}) {
      const Inputs in = {x, leaf({4, 4 / groups, 3, 2}, dtype), leaf({4}, dtype)};
      const Conv2dOptions options = {
          .stride = {2, 1}, .padding = 1, .dilation = {1, 2}, .groups = groups};
      append(results, with_gradients(conv2d(x, in[1], in[2], options), in));
      append(results, with_gradients(
                          conv_transpose2d(x, in[1], in[2], {.stride = 2, .groups = groups}), in));
    }
    const Tensor channels_last = permute(contiguous(permute(x, {0, 2, 3, 1})), {0, 3, 1, 2});
    const Tensor input = layout == Layout::dense ? x : channels_last;
    const Pool2dOptions overlapping = {.stride = 2, .padding = 1, .ceil_mode = true};
    for (const Tensor& y : {max_pool2d(input, 2), max_pool2d(input, 3, overlapping),
                            avg_pool2d(input, 3, overlapping), avg_pool2d(input, 2, {.stride = 3}),
                            adaptive_avg_pool2d(input, {3, 9})}) {
      append(results, grad(y, {x}, {.seed = numbers(y.shape(), dtype), .retain_graph = true}));
      results.push_back(y);
    }
  }
  return results;
}

inline Results attentions(DType dtype) {
  const Inputs in = {leaf({2, 3, 6, 4}, dtype), leaf({3, 7, 4}, dtype), leaf({2, 1, 7, 5}, dtype)};
  Results results = with_gradients(
      attention(in[0], in[1], in[2], {.causal = true, .mask = arange(7) > 0, .dropout = 0.2}), in);
  const Lod keys = Lod::from_lengths({{3, 1, 0, 5}});
  const Inputs ragged = {leaf({8, 2, 4}, dtype), leaf({9, 2, 4}, dtype), leaf({9, 2, 3}, dtype)};
  const Tensor y = sequence_attention(with_lod(ragged[0], Lod::from_lengths({{2, 0, 1, 5}})),
                                      with_lod(ragged[1], keys), with_lod(ragged[2], keys),
                                      AttentionOptions{.causal = true, .dropout = 0.2});
  append(results, with_gradients(y, ragged));
  return results;
}

inline Results recurrences(DType dtype) {
  Results results;
  const auto add = [&](nn::Recurrent&& layer) {
    layer.to(dtype);
    const Tensor x = with_lod(numbers({9, 3}, dtype), Lod::from_lengths({{2, 0, 4, 3}}));
    append(results, with_gradients(layer(x), layer.parameters()));
    const NoGrad without_a_trace;
    results.push_back(layer(x));
  };
  add(nn::RNN(3, 5));
  add(nn::RNN(3, 5, {}, nn::Nonlinearity::relu));
  add(nn::GRU(3, 5));
  add(nn::LSTM(3, 5));
  return results;
}

inline Results optimizer_steps(DType dtype) {
  Results results;
  const auto add = [&](const auto& make) {
    Tensor weight = column_major(leaf({30, 11}, dtype));
    auto optimizer = make(std::vector{weight});
    for (int step = 0; step < 3; ++step) {
      weight.set_grad(numbers(weight.shape(), dtype));
      optimizer.step();
    }
    results.push_back(weight);
  };
  using List = const std::vector<Tensor>&;
  add([](List all) { return optim::SGD(all, {.lr = 0.5}); });
  add([](List all) {
    return optim::SGD(all, {.lr = 0.5, .momentum = 0.9, .weight_decay = 0.1, .nesterov = true});
  });
  add([](List all) { return optim::Adam(all, {.lr = 0.5, .weight_decay = 0.1}); });
  add([](List all) { return optim::AdamW(all, {.lr = 0.5}); });
  add([](List all) { return optim::Adam(all, {.lr = 0.5, .beta2 = 0.5, .amsgrad = true}); });
  add([](List all) { return optim::RMSprop(all, {.lr = 0.1, .momentum = 0.5}); });
  add([](List all) { return optim::RMSprop(all, {.lr = 0.1, .centered = true}); });
  add([](List all) { return optim::Adagrad(all, {.lr = 0.5}); });
  return results;
}

inline Results factorisations(DType dtype) {
  const Tensor a = rand({2, 3, 3}, dtype) + 4 * eye(3, dtype);
  return {
      solve(a, numbers({3}, dtype)), cholesky(a), logdet(a), svd(a).u, qr(a).q, eigh(a).vectors};
}

/// More terms than 32 bits can count: 3 * 1.5e9 of them, for 9e9 in all.
inline Results huge_sum() { return {sum(broadcast_to(arange(1, 4), {1'500'000'000, 3}))}; }

inline Results fused_groups(DType dtype) {
  const Lod lod = Lod::from_lengths({{3, 0, 1, 5}});
  const Tensor x = leaf({9, 70}, dtype);
  const Tensor gain = leaf({70}, dtype);
  const Tensor each = leaf({4, 70}, dtype);
  Tensor state = numbers({9, 70}, dtype);
  Results results = compile([&] {
    const Tensor centred = x - mean(x, 1, true) + with_lod(sequence_expand(each, lod), {});
    const Tensor y = where(centred > 0, centred * sin(gain), 0.5) - max(centred, 1, true);
    state -= y.detach();
    return with_gradients(y, {x, gain, each});
  })();
  results.push_back(state);
  return results;
}

// Launched by hand, since compile() makes one only for the CPU.
inline Results finished_product(DType dtype) {
  using kernels::Finished;
  const Tensor a = numbers({5, 9}, dtype);
  const Tensor b = numbers({9, 40}, dtype);
  const Tensor gain = broadcast_to(numbers({40}, dtype), {5, 40});
  const Tensor out = zeros({5, 40}, dtype);
  const int result = Finished::Stage::result;
  const Finished finished{
      kernels::Matmul{false}, 2, {{Formula::subtract, {2, result}}, {Formula::relu, {result}}}};
  kernels::launch(finished, {&a.array(), &b.array(), &gain.array()}, {&out.array()});
  return {out};
}

inline Results transforms(DType dtype) {
  Results all;
  for (const int64_t length : {12, 67, 80}) {
    const Tensor x = numbers({3, length}, dtype);
    const Complex bins = rfft(x);
    all.push_back(view_as_real(bins));
    all.push_back(irfft(bins * bins, {.size = length}));
    all.push_back(view_as_real(ifft(Complex(x, sin(x)))));
  }
  return all;
}

/// The cases for the dtypes, each of which adds kernels to compile.
inline std::vector<Case> cases(const std::vector<DType>& dtypes) {
  using enum Formula;
  std::vector<Case> all;
  for (const DType dtype : dtypes) {
    const auto add_case = [&](std::string_view name, const auto& compute) {
      all.push_back({fmt::format("{} in {}", name, dtype), [=] { return compute(dtype); }});
    };
    std::vector formulas = {negate,   abs,         sign,         relu,     add,
                            subtract, multiply,    pow,          maximum,  minimum,
                            clamp,    add_product, floor,        equal,    not_equal,
                            less,     less_equal,  floor_divide, remainder};
    if (is_floating(dtype)) {
      formulas.clear();
      for (int i = 0; i < static_cast<int>(where); ++i) formulas.push_back(static_cast<Formula>(i));
    }
    for (const Formula formula : formulas) {
      add_case(fmt::format("formula {}", static_cast<int>(formula)),
               [=](DType type) { return map_case(formula, type); });
    }
    add_case("casts", [=](DType type) { return casts(type, dtypes); });
    add_case("copies", copies);
    add_case("reductions", reductions);
    add_case("orders", orders);
    add_case("scans", scans);
    add_case("indexing", indexing);
    add_case("sequences", sequences);
    if (!is_floating(dtype)) continue;
    add_case("products", products);
    add_case("draws", draws);
    add_case("broadcast products", broadcast_products);
    add_case("rows", rows);
    add_case("a checksum", [](DType type) {
      return Results{Tensor(kernels::checksum(numbers({300, 5}, type).array()))};
    });
    add_case("fused groups", fused_groups);
    add_case("a finished product", finished_product);
    add_case("Fourier transforms", transforms);
    add_case("images", images);
    add_case("attention", attentions);
    add_case("recurrences", recurrences);
    add_case("optimizer steps", optimizer_steps);
    add_case("factorisations", factorisations);
  }
  return all;
}

inline const std::vector<DType> all_dtypes = {DType::f32, DType::f64, DType::i32,
                                              DType::i64, DType::u8,  DType::boolean};

}  // namespace table
