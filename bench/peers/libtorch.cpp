// libtorch's side of the benchmark. Where a row can be written in several ways, all are here, and
// the driver times the fastest. scripts/bench.sh builds it.
#include <ATen/ATen.h>
#include <ATen/Parallel.h>
#include <nlohmann/json.hpp>
#include <torch/csrc/autograd/autograd.h>
#include <torch/version.h>

#include <fstream>
#include <map>

#include "../worker.h"

namespace {

using at::Tensor;
using Tensors = std::map<std::string, Tensor>;

Tensors load_safetensors(const std::string& path) {
  std::ifstream file;
  file.exceptions(std::ios::failbit);
  file.open(path, std::ios::binary);
  uint64_t size = 0;
  file.read(reinterpret_cast<char*>(&size), sizeof size);
  std::string text(size, ' ');
  file.read(text.data(), size);
  nlohmann::json header = nlohmann::json::parse(text);
  header.erase("__metadata__");

  Tensors tensors;
  for (const auto& [name, entry] : header.items()) {
    const Tensor x = at::empty(entry["shape"].get<std::vector<int64_t>>(),
                               entry["dtype"] == "I64" ? at::kLong : at::kFloat);
    file.seekg(sizeof size + size + entry["data_offsets"][0].get<uint64_t>());
    file.read(static_cast<char*>(x.data_ptr()), x.nbytes());
    tensors[name] = x;
  }
  return tensors;
}

void save_safetensors(const std::string& path, const Tensors& tensors) {
  nlohmann::json header;
  std::string data;
  for (const auto& [name, x] : tensors) {
    header[name] = {{"dtype", "F32"},
                    {"shape", x.sizes().vec()},
                    {"data_offsets", {data.size(), data.size() + x.nbytes()}}};
    data.append(static_cast<const char*>(x.contiguous().const_data_ptr()), x.nbytes());
  }
  const std::string text = header.dump();
  const uint64_t size = text.size();
  std::ofstream(path, std::ios::binary).write(reinterpret_cast<const char*>(&size), sizeof size)
      << text << data;
}

struct Workload {
  std::function<void()> run;
  std::function<Tensors()> results;
};

Workload differentiate(const Tensors& in, const std::vector<std::string>& names,
                       const std::function<Tensor()>& forward) {
  std::vector<Tensor> leaves;
  for (const std::string& name : names) leaves.push_back(in.at(name).requires_grad_());
  const Tensor seed = in.at("seed");
  return {[=] { torch::autograd::grad({forward()}, leaves, {seed}); },
          [=] {
            Tensors results = {{"output", forward()}};
            const auto gradients = torch::autograd::grad({results["output"]}, leaves, {seed});
            for (size_t i = 0; i < names.size(); ++i) results["grad." + names[i]] = gradients[i];
            return results;
          }};
}

Workload chain(const Tensors& in, const std::string&) {
  return differentiate(in, {"h", "w", "b"}, [start = in.at("h"), w = in.at("w"), b = in.at("b")] {
    Tensor h = start;
    for (int i = 0; i < 100; ++i) h = at::tanh(h * w + b);
    return h.sum();
  });
}

Workload add(const Tensors& in, const std::string&) {
  return differentiate(in, {"a", "b"}, [a = in.at("a"), b = in.at("b")] { return a + b; });
}

Workload multiply(const Tensors& in, const std::string&) {
  return differentiate(in, {"a", "b"}, [a = in.at("a"), b = in.at("b")] { return a * b; });
}

Workload dense_expand(const Tensors& in, const std::string&) {
  return differentiate(in, {"x"}, [x = in.at("x"), shape = in.at("seed").sizes().vec()] {
    return x.expand(shape).contiguous();
  });
}

Workload ragged_expand(const Tensors& in, const std::string& way) {
  const Tensor x = in.at("x");
  const Tensor owners = at::repeat_interleave(in.at("lengths"));
  if (way == "embedding") return differentiate(in, {"x"}, [=] { return at::embedding(x, owners); });
  return differentiate(in, {"x"}, [=] { return x.index_select(0, owners); });
}

Workload ragged_attention(const Tensors& in, const std::string& way) {
  const Tensor q = in.at("q"), k = in.at("k"), lengths = in.at("lengths");
  const Tensor owners = at::repeat_interleave(lengths);
  const Tensor starts = lengths.cumsum(0) - lengths;
  const Tensor rows = at::arange(k.size(0));
  return differentiate(in, {"q", "k"}, [=] {
    const Tensor scores = (q.index_select(0, owners) * k).sum(1);
    const Tensor highest = at::segment_reduce(scores.detach(), "max", lengths, {}, {}, 0, true);
    const Tensor powers = (scores - highest.index_select(0, owners)).exp_();
    const Tensor totals = at::zeros(q.size(0)).index_add_(0, owners, powers);
    const Tensor weights = powers / totals.index_select(0, owners);
    if (way == "embedding_bag")
      return std::get<0>(at::embedding_bag(k, rows, starts, false, 0, false, weights));
    return at::zeros(q.sizes()).index_add_(0, owners, k * weights.unsqueeze(1));
  });
}

Workload block(const Tensors& in, const std::string&) {
  const Tensor x = in.at("x"), gain = in.at("gain"), bias = in.at("bias");
  return differentiate(in, {"x", "gain", "bias"}, [=] {
    const Tensor c = x - x.mean(1, true);
    const Tensor h = c * at::rsqrt((c * c).mean(1, true) + 1e-5) * gain + bias;
    return 0.5 * h * (1 + at::tanh(0.7978845608028654 * (h + 0.044715 * h * h * h)));
  });
}

Workload heat(const Tensors& in, const std::string&) {
  return differentiate(in, {"u", "k"}, [start = in.at("u"), k = in.at("k")] {
    const Tensor u = start.clone();
    const auto at = [&](int64_t row, int64_t column) {
      return u.narrow(0, row, u.size(0) - 2).narrow(1, column, u.size(1) - 2);
    };
    for (int step = 0; step < 200; ++step)
      at(1, 1).add_(k * (at(0, 1) + at(2, 1) + at(1, 0) + at(1, 2) - 4 * at(1, 1)));
    return u;
  });
}

Workload transforms(const Tensors& in, const std::string&) {
  Tensors seeds;
  for (const std::string name : {"a", "b"}) {
    in.at(name).requires_grad_();
    seeds[name] = at::complex(in.at(name + ".real"), in.at(name + ".imag"));
  }
  const auto run = [=] {
    Tensors results;
    for (const auto& [name, seed] : seeds) {
      const Tensor z = at::fft_rfft(in.at(name));
      results["grad." + name] = torch::autograd::grad({z}, {in.at(name)}, {seed})[0];
      results[name + ".real"] = at::real(z.detach());
      results[name + ".imag"] = at::imag(z.detach());
    }
    return results;
  };
  return {run, run};
}

// With sparse gradients.
Workload table(const Tensors& in, const std::string&) {
  const Tensor centres = in.at("centres").requires_grad_(), x = in.at("x");
  const Tensor contexts = in.at("contexts").requires_grad_(), labels = in.at("labels");
  const Tensor signs = at::tensor({1.F, -1.F, -1.F, -1.F, -1.F, -1.F});
  const auto step = [=] {
    const auto rows = [](const Tensor& all, const Tensor& ids) {
      return at::embedding(all, ids, -1, false, true);
    };
    Tensor loss = at::softplus(-signs * (rows(centres, x) * rows(contexts, labels)).sum(-1)).sum();
    const auto gradients = torch::autograd::grad({loss}, {centres, contexts});
    const at::NoGradGuard no_grad;
    centres.add_(gradients[0], -0.025);
    contexts.add_(gradients[1], -0.025);
    return loss;
  };
  return {step, [=] {
            std::vector<Tensor> losses;
            while (losses.size() < bench::checked_steps) losses.push_back(step());
            return Tensors{{"losses", at::stack(losses)}, {"rows", at::embedding(centres, x)}};
          }};
}

// The parameters by name, and the data, to the logits. Where there are no labels, to the loss.
using Network = std::function<Tensor(const Tensors&, const Tensor&)>;

// torch::optim::Adam calls several ops for each parameter, so this calls the fused kernel.
Workload train(Tensors named, const Network& net) {
  const Tensor x = named.extract("x").mapped();
  const Tensor labels = named.contains("labels") ? named.extract("labels").mapped() : Tensor();
  std::vector<Tensor> parameters, means, squares;
  for (const auto& [name, parameter] : named) {
    means.push_back(at::zeros_like(parameter));
    squares.push_back(at::zeros_like(parameter));
    parameters.push_back(parameter.requires_grad_());
  }
  const std::vector<Tensor> counts(parameters.size(), at::zeros({}));

  const auto step = [=] {
    for (const Tensor& parameter : parameters) parameter.mutable_grad().reset();
    Tensor loss = net(named, x);
    if (labels.defined()) loss = at::cross_entropy_loss(loss, labels);
    loss.backward();
    const at::NoGradGuard no_grad;
    std::vector<Tensor> gradients;
    for (const Tensor& parameter : parameters) gradients.push_back(parameter.grad());
    ++*counts[0].data_ptr<float>();
    at::_fused_adam_(parameters, gradients, means, squares, {}, counts, 1e-3, 0.9, 0.999, 0, 1e-8,
                     false, false);
    return loss;
  };
  return {step, [=] {
            std::vector<Tensor> losses = {step()};
            Tensors results;
            for (const auto& [name, parameter] : named) results["grad." + name] = parameter.grad();
            while (losses.size() < bench::checked_steps) losses.push_back(step());
            results["losses"] = at::stack(losses);
            return results;
          }};
}

Tensor linear(const Tensors& p, const std::string& name, const Tensor& x) {
  return at::linear(x, p.at(name + ".weight"), p.at(name + ".bias"));
}

Workload tiny(const Tensors& in, const std::string&) {
  return train(in, [](const Tensors& p, const Tensor& x) {
    return linear(p, "4", linear(p, "2", linear(p, "0", x).tanh_()).tanh_());
  });
}

Workload fno(const Tensors& in, const std::string& way) {
  return train(in, [way](const Tensors& p, const Tensor& x) {
    const auto mix = [&](const std::string& name, const Tensor& h) {
      const Tensor& weight = p.at(name);
      if (way == "conv1d") return at::conv1d(h, weight.unsqueeze(2));
      return at::bmm(weight.expand({h.size(0), -1, -1}), h);
    };
    Tensor h = mix("lift", x);
    for (const std::string i : {"0", "1", "2", "3"}) {
      const Tensor weight = at::complex(p.at("real" + i), p.at("imag" + i));
      const Tensor low = at::fft_rfft(h).narrow(2, 0, weight.size(2));
      h = at::gelu(at::fft_irfft(at::einsum("bim,iom->bom", {low, weight}), h.size(2)) +
                   mix("local" + i, h));
    }
    return mix("project", h).square().mean();
  });
}

Workload pinn(const Tensors& in, const std::string&) {
  return train(in, [](const Tensors& p, const Tensor& points) {
    const Tensor x = points.detach().requires_grad_();
    const auto derivative = [&](const Tensor& y) {
      return torch::autograd::grad({y.sum()}, {x}, {}, true, true)[0];
    };
    const Tensor u = linear(p, "4", linear(p, "2", linear(p, "0", x).tanh_()).tanh_());
    return (derivative(derivative(u)) + u).square().mean();
  });
}

// The C++ API has no vmap over gradients.
Workload samples(Tensors p, const std::string&) {
  const Tensor x = p.extract("x").mapped(), labels = p.extract("labels").mapped();
  std::vector<Tensor> parameters;
  for (const auto& [name, parameter] : p) parameters.push_back(parameter.requires_grad_());
  const auto run = [=] {
    std::vector<std::vector<Tensor>> parts(parameters.size());
    for (int64_t i = 0; i < x.size(0); ++i) {
      const Tensor logits = linear(p, "2", linear(p, "0", x[i]).tanh_());
      const auto own =
          torch::autograd::grad({at::cross_entropy_loss(logits, labels[i])}, parameters);
      for (size_t j = 0; j < own.size(); ++j) parts[j].push_back(own[j]);
    }
    Tensors results;
    for (const auto& [name, parameter] : p)
      results.emplace("grad." + name, at::stack(parts[results.size()]));
    return results;
  };
  return {run, run};
}

Workload mlp(const Tensors& in, const std::string&) {
  return train(in, [](const Tensors& p, const Tensor& x) {
    return linear(p, "4", linear(p, "2", linear(p, "0", x).relu_()).relu_());
  });
}

Workload cnn(Tensors in, const std::string& way) {
  for (auto& [name, x] : in) {
    if (x.dim() == 4 && way != "channels_first")
      x = at::empty(x.sizes(), x.options(), at::MemoryFormat::ChannelsLast).copy_(x);
  }
  return train(in, [](const Tensors& p, Tensor x) {
    for (const std::string name : {"0", "3"}) {
      x = at::conv2d(x, p.at(name + ".weight"), p.at(name + ".bias"), 1, 1);
      x = at::max_pool2d(x.relu_(), 2);
    }
    return linear(p, "7", x.flatten(1));
  });
}

Workload lstm(const Tensors& in, const std::string&) {
  return train(in, [](const Tensors& p, const Tensor& x) {
    const std::vector<Tensor> weights = {p.at("lstm.weight_ih_l0"), p.at("lstm.weight_hh_l0"),
                                         p.at("lstm.bias_ih_l0"), p.at("lstm.bias_hh_l0")};
    const Tensor zeros = at::zeros({1, x.size(1), weights[1].size(1)});
    const auto [all, last, cell] =
        at::lstm(x, {zeros, zeros}, weights, true, 1, 0, true, false, false);
    return linear(p, "head", last.squeeze(0));
  });
}

Workload gpt(const Tensors& in, const std::string&) {
  return train(in, [](const Tensors& p, const Tensor& text) {
    const auto norm = [&](const std::string& name, const Tensor& x) {
      return at::layer_norm(x, x.size(-1), p.at(name + ".weight"), p.at(name + ".bias"));
    };
    constexpr int64_t blocks = 4, heads = 4;
    Tensor x =
        (at::embedding(p.at("tokens.weight"), text) + p.at("positions.weight")).flatten(0, 1);
    for (int i = 0; i < blocks; ++i) {
      const std::string block = "blocks." + std::to_string(i) + ".";
      const std::vector<Tensor> qkv =
          at::linear(norm(block + "norm1", x), p.at(block + "self_attn.in_proj_weight"),
                     p.at(block + "self_attn.in_proj_bias"))
              .view({text.size(0), text.size(1), 3 * heads, -1})
              .split(heads, 2);
      const Tensor mixed = at::scaled_dot_product_attention(
          qkv[0].transpose(1, 2), qkv[1].transpose(1, 2), qkv[2].transpose(1, 2), {}, 0, true);
      x = x + linear(p, block + "self_attn.out_proj", mixed.transpose(1, 2).reshape(x.sizes()));
      const Tensor hidden = at::gelu(linear(p, block + "linear1", norm(block + "norm2", x)));
      x = x + linear(p, block + "linear2", hidden);
    }
    return linear(p, "head", norm("norm", x));
  });
}

struct Row {
  std::function<Workload(const Tensors&, const std::string&)> make;
  std::vector<std::string> ways = {"plain"};
};

const std::map<std::string, Row> rows = {
    {"tape/chain", {chain}},
    {"bcast/bias", {add}},
    {"bcast/column", {multiply}},
    {"bcast/channel", {multiply}},
    {"bcast/outer", {multiply}},
    {"bcast/narrow", {multiply}},
    {"bcast/interleaved", {multiply}},
    {"bcast/expand", {dense_expand}},
    {"seq/expand", {ragged_expand, {"index_select", "embedding"}}},
    {"seq/attention", {ragged_attention, {"index_add", "embedding_bag"}}},
    {"fuse/block", {block}},
    {"grad/samples", {samples}},
    {"fft/batch", {transforms}},
    {"train/fno", {fno, {"bmm", "conv1d"}}},
    {"train/heat", {heat}},
    {"train/table", {table}},
    {"train/tiny", {tiny}},
    {"train/pinn", {pinn}},
    {"train/mlp", {mlp}},
    {"train/cnn", {cnn, {"channels_last", "channels_first", "no_onednn"}}},
    {"train/lstm", {lstm, {"onednn", "no_onednn"}}},
    {"train/gpt", {gpt, {"onednn", "no_onednn"}}},
};

}  // namespace

int main() {
  at::globalContext().setFlushDenormal(true);
  at::init_num_threads();

  Workload workload;
  // load ROW "PATH" WAY answers with the count of ways, and the name of this one.
  const auto load = [&](std::istream& words) {
    std::string name, path;
    size_t number = 0;
    words >> name >> std::quoted(path) >> number;
    const Row& row = rows.at(name);
    const std::string& way = row.ways.at(number);
    at::globalContext().setUserEnabledMkldnn(way != "no_onednn");
    workload = row.make(load_safetensors(path), way);
    return std::to_string(row.ways.size()) + " " + way;
  };
  bench::serve(
      "libtorch " TORCH_VERSION, load,
      [&](const std::string& path) { save_safetensors(path, workload.results()); },
      [&] { workload.run(); });
}
