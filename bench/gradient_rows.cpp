// The `tape`, `bcast`, `seq` and `fuse` rows, written as a user would write them.
#include <spool/spool.h>

#include <cmath>

#include "rows.h"
#include "worker.h"

namespace bench {
namespace {

using namespace spool;

Tensor random_leaf(const Shape& shape, DType dtype) {
  return randn(shape, dtype).set_requires_grad();
}

int64_t bytes_of(const Tensor& x) { return x.numel() * (x.dtype() == DType::f64 ? 8 : 4); }

using Leaves = std::vector<std::pair<std::string, Tensor>>;

// Reads the leaves and the seed once, and writes the output and the gradients once.
Workload differentiate(const Leaves& named, const std::function<Tensor(const Inputs&)>& forward) {
  Workload workload{.step = [=](const Inputs& in) {
    Inputs leaves = in;
    leaves.pop_back();
    const Tensor y = forward(leaves);
    std::vector<Tensor> all = grad(y, leaves, {.seed = in.back()});
    all.push_back(y);
    return all;
  }};
  for (const auto& [name, x] : named) workload.arguments.push_back(workload.inputs[name] = x);
  workload.arguments.push_back(workload.inputs["seed"] = randn_like(forward(workload.arguments)));
  for (const Tensor& x : workload.arguments) {
    workload.work += x.numel();
    workload.bytes_read += bytes_of(x);
    workload.bytes_written += bytes_of(x);
  }

  workload.results = [=](const Workload& own) {
    for (size_t i = 1; i < checked_steps; ++i) own.run();
    const std::vector<Tensor> all = own.step(own.arguments);
    TensorMap results = {{"output", all.back()}};
    for (size_t i = 0; i < named.size(); ++i) results["grad." + named[i].first] = all[i];
    return results;
  };
  return workload;
}

Maker chain(int length, int64_t size) {
  return [=](DType dtype) {
    const Tensor start = random_leaf({size}, dtype);
    // Near the identity, so that the first step's gradient is neither zero nor subnormal.
    const Tensor w = (1 + randn({size}, dtype) / length).set_requires_grad();
    const Tensor b = (randn({size}, dtype) / std::pow(length, 1.5)).set_requires_grad();
    Workload workload = differentiate({{"h", start}, {"w", w}, {"b", b}}, [=](const Inputs& in) {
      Tensor h = in[0];
      for (int i = 0; i < length; ++i) h = tanh(h * in[1] + in[2]);
      return sum(h);
    });
    workload.work = length;
    workload.bytes_read = workload.bytes_written = 0;
    return workload;
  };
}

Maker add_bias(int64_t rows, int64_t columns) {
  return [=](DType dtype) {
    const Tensor a = random_leaf({rows, columns}, dtype);
    const Tensor b = random_leaf({columns}, dtype);
    Workload workload =
        differentiate({{"a", a}, {"b", b}}, [](const Inputs& in) { return in[0] + in[1]; });
    workload.bytes_written -= bytes_of(a);  // its gradient is the seed itself
    return workload;
  };
}

Maker multiply(const Shape& left, const Shape& right) {
  return [=](DType dtype) {
    const Tensor a = random_leaf(left, dtype);
    const Tensor b = random_leaf(right, dtype);
    return differentiate({{"a", a}, {"b", b}}, [](const Inputs& in) { return in[0] * in[1]; });
  };
}

Maker dense_expand(int64_t batch, int64_t copies, int64_t width) {
  return [=](DType dtype) {
    const Tensor x = random_leaf({batch, 1, width}, dtype);
    return differentiate({{"x", x}}, [=](const Inputs& in) {
      return contiguous(expand(in[0], {batch, copies, width}));
    });
  };
}

std::vector<int64_t> uneven_lengths(int64_t count, int64_t limit) {
  std::vector<int64_t> lengths(count);
  for (int64_t i = 0; i < count; ++i) lengths[i] = (37 * i + 11) % limit;
  return lengths;
}

Maker ragged_expand(int64_t count, int64_t limit, int64_t width) {
  return [=](DType dtype) {
    const std::vector<int64_t> lengths = uneven_lengths(count, limit);
    const Lod lod = Lod::from_lengths({lengths});
    const Tensor x = random_leaf({count, width}, dtype);
    Workload workload =
        differentiate({{"x", x}}, [=](const Inputs& in) { return sequence_expand(in[0], lod); });
    workload.inputs["lengths"] = from_vector(lengths);
    return workload;
  };
}

Tensor attend(const Tensor& q, const Tensor& k) {
  return sequence_pool(k * sequence_softmax(sum(sequence_expand(q, k) * k, 1, true)), Pool::sum);
}

Maker ragged_attention(int64_t count, int64_t limit, int64_t width) {
  return [=](DType dtype) {
    const std::vector<int64_t> lengths = uneven_lengths(count, limit);
    const Lod lod = Lod::from_lengths({lengths});
    // Scores of variance 1, as in a network.
    const Tensor q = (randn({count, width}, dtype) / std::sqrt(width)).set_requires_grad();
    const Tensor k = with_lod(randn({lod.rows(), width}, dtype), lod).set_requires_grad();
    Workload workload =
        differentiate({{"q", q}, {"k", k}}, [](const Inputs& in) { return attend(in[0], in[1]); });
    workload.inputs["lengths"] = from_vector(lengths);
    return workload;
  };
}

// A layer norm and a GELU, in elementary ops.
Tensor norm_and_gelu(const Tensor& x, const Tensor& gain, const Tensor& bias) {
  const Tensor c = x - mean(x, 1, true);
  const Tensor h = c * rsqrt(mean(c * c, 1, true) + 1e-5) * gain + bias;
  return 0.5 * h * (1 + tanh(0.7978845608028654 * (h + 0.044715 * h * h * h)));
}

Maker block(int64_t rows, int64_t width) {
  return [=](DType dtype) {
    return differentiate({{"x", random_leaf({rows, width}, dtype)},
                          {"gain", random_leaf({width}, dtype)},
                          {"bias", random_leaf({width}, dtype)}},
                         [](const Inputs& in) { return norm_and_gelu(in[0], in[1], in[2]); });
  };
}

// Steps of the heat equation on a square plate whose edges stay as they are.
Maker heat(int64_t steps, int64_t side) {
  return [=](DType dtype) {
    const auto simulate = [=](const Inputs& in) {
      const Slice inner{1, -1}, before{0, -2}, after{2};
      Tensor u = clone(in[0]);
      for (int64_t step = 0; step < steps; ++step) {
        u[{inner, inner}] += in[1] * (u[{before, inner}] + u[{after, inner}] + u[{inner, before}] +
                                      u[{inner, after}] - 4 * u[{inner, inner}]);
      }
      return u;
    };
    Workload workload = differentiate(
        {{"u", random_leaf({side, side}, dtype)}, {"k", full({}, 0.02, dtype).set_requires_grad()}},
        simulate);
    workload.work = steps * side * side;
    workload.bytes_read = workload.bytes_written = 0;
    return workload;
  };
}

// Real signals of two lengths. Each part of a spectrum has a seed of its own.
Maker transforms(int64_t count, int64_t first, int64_t second) {
  return [=](DType dtype) {
    Workload workload{.step = [](const Inputs& in) {
      std::vector<Tensor> all;
      for (size_t i = 0; i < in.size(); i += 3) {
        const Complex z = rfft(in[i]);
        const Tensor met = sum(z.real * in[i + 1]) + sum(z.imag * in[i + 2]);
        all.insert(all.end(), {z.real, z.imag, grad(met, {in[i]})[0]});
      }
      return all;
    }};
    for (const auto& [name, length] :
         {std::pair<std::string, int64_t>("a", first), {"b", second}}) {
      workload.arguments.push_back(workload.inputs[name] = random_leaf({count, length}, dtype));
      for (const char* part : {".real", ".imag"})
        workload.arguments.push_back(workload.inputs[name + part] =
                                         randn({count, length / 2 + 1}, dtype));
      workload.work += count * length * std::log2(length);
    }
    workload.results = [](const Workload& own) {
      for (size_t i = 1; i < checked_steps; ++i) own.run();
      const std::vector<Tensor> all = own.step(own.arguments);
      return TensorMap{{"a.real", all[0]}, {"a.imag", all[1]}, {"grad.a", all[2]},
                       {"b.real", all[3]}, {"b.imag", all[4]}, {"grad.b", all[5]}};
    };
    return workload;
  };
}

Row ragged_row(const std::string& name, Maker (*sized)(int64_t, int64_t, int64_t)) {
  return {name,
          sized(512, 64, 128),
          {{"width 127", sized(512, 64, 127)},
           {"width 24", sized(512, 64, 24)},
           {"100 sequences", sized(100, 64, 128)},
           {"lengths below 8", sized(4096, 8, 128)},
           {"10x the batch", sized(5120, 64, 128)}}};
}

}  // namespace

std::vector<Row> gradient_rows() {
  return {
      {"tape/chain",
       chain(100, 8),
       {{"7 elements", chain(100, 7)},
        {"13 elements", chain(100, 13)},
        {"10x the length", chain(1000, 8)}}},
      {"bcast/bias",
       add_bias(256, 1024),
       {{"width 1023", add_bias(256, 1023)},
        {"batch 100", add_bias(100, 1024)},
        {"10x the batch", add_bias(2560, 1024)}}},
      {"bcast/column",
       multiply({1024, 256}, {1024, 1}),
       {{"width 255", multiply({1024, 255}, {1024, 1})},
        {"batch 1000", multiply({1000, 256}, {1000, 1})},
        {"10x the batch", multiply({10240, 256}, {10240, 1})}}},
      {"bcast/channel",
       multiply({32, 64, 28, 28}, {64, 1, 1}),
       {{"27x27", multiply({32, 64, 27, 27}, {64, 1, 1})},
        {"24 channels", multiply({32, 24, 28, 28}, {24, 1, 1})},
        {"batch 100", multiply({100, 64, 28, 28}, {64, 1, 1})},
        {"10x the batch", multiply({320, 64, 28, 28}, {64, 1, 1})}}},
      {"bcast/outer",
       multiply({1024, 1}, {1, 1024}),
       {{"1001x1023", multiply({1001, 1}, {1, 1023})},
        {"batch 100", multiply({100, 1}, {1, 1024})},
        {"10x the batch", multiply({10240, 1}, {1, 1024})}}},
      {"bcast/narrow",
       multiply({100000, 3}, {3}),
       {{"width 2", multiply({100000, 2}, {2})},
        {"width 5", multiply({100000, 5}, {5})},
        {"width 11", multiply({27001, 11}, {11})},
        {"10x the batch", multiply({1000000, 3}, {3})}}},
      {"bcast/interleaved",
       multiply({16, 1, 32, 1, 8}, {1, 16, 1, 32, 8}),
       {{"odd outer axes", multiply({15, 1, 33, 1, 8}, {1, 17, 1, 31, 8})},
        {"last axis 7", multiply({16, 1, 32, 1, 7}, {1, 16, 1, 32, 7})},
        {"last axis 12", multiply({16, 1, 32, 1, 12}, {1, 16, 1, 32, 12})},
        {"10x the batch", multiply({160, 1, 32, 1, 8}, {1, 16, 1, 32, 8})}}},
      {"bcast/expand",
       dense_expand(64, 64, 256),
       {{"width 255", dense_expand(64, 64, 255)},
        {"batch 100", dense_expand(100, 64, 256)},
        {"10x the batch", dense_expand(640, 64, 256)}}},
      ragged_row("seq/expand", ragged_expand),
      ragged_row("seq/attention", ragged_attention),
      {"fuse/block",
       block(4096, 512),
       {{"width 511", block(4096, 511)},
        {"width 24", block(80000, 24)},
        {"width 10,000", block(200, 10000)},
        {"batch 100", block(100, 512)},
        {"10x the batch", block(40960, 512)}}},
      {"fft/batch",
       transforms(256, 1024, 1000),
       {{"lengths 960 and 1001", transforms(256, 960, 1001)},
        {"100 signals", transforms(100, 1024, 1000)},
        {"10x the batch", transforms(2560, 1024, 1000)}}},
      {"train/heat",
       heat(200, 64),
       {{"63x63", heat(200, 63)}, {"20x20", heat(200, 20)}, {"10x the steps", heat(2000, 64)}}},
  };
}

}  // namespace bench
