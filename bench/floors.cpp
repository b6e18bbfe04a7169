#include "floors.h"

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <memory>

namespace bench {
namespace {

#ifdef __AVX512F__
constexpr int lanes = 16;
#else
constexpr int lanes = 8;
#endif
using Floats = float __attribute__((vector_size(lanes * sizeof(float))));
using Integers = int32_t __attribute__((vector_size(lanes * sizeof(float))));

// By e^2x = 2^n e^r, where r is so small that a short series will do.
inline Floats tanh_of(Floats x) {
  x = x < 10 ? x : Floats{} + 10;
  x = x > -10 ? x : Floats{} - 10;
  const Floats shifted = x * 2.88539008F + 12582912.0F;
  const Floats r = 2 * x - (shifted - 12582912.0F) * 0.693147181F;
  const Floats series =
      1 +
      r * (1 + r * (0.5F + r * (0.166666667F +
                                r * (0.0416666667F + r * (0.00833333333F + r * 0.00138888889F)))));
  const auto power = reinterpret_cast<Floats>(reinterpret_cast<Integers>(series) +
                                              (reinterpret_cast<Integers>(shifted) << 23));
  return (power - 1) / (power + 1);
}

// Each row is padded to whole vectors.
template <int Rows, int Columns>
struct Grid {
  static constexpr int width = (Columns + lanes - 1) / lanes;

  float& operator()(int row, int column) { return reinterpret_cast<float*>(cells[row])[column]; }
  void read(const float*& next) {
    for (int i = 0; i < Rows * Columns; ++i) (*this)(i / Columns, i % Columns) = *next++;
  }
  void add_turned(const float*& next) {
    for (int i = 0; i < Rows * Columns; ++i) (*this)(i % Rows, i / Rows) += *next++;
  }

  Floats cells[Rows][width] = {};
};

// out = finish(a b), in blocks that fill half the registers. A single row's sum is taken in two
// halves.
template <int Rows, int Depth, int Columns>
[[gnu::always_inline]] inline void multiply(Grid<Rows, Columns>& out, auto a,
                                            const Grid<Depth, Columns>& b, auto finish) {
  constexpr int across = std::min(Grid<Rows, Columns>::width, 4),
                down = std::min(Rows, lanes / across);
  constexpr int parts = down * across <= 4 && Depth % 2 == 0 ? 2 : 1;
  for (int top = 0; top < Rows; top += down) {
    for (int left = 0; left < out.width; left += across) {
      Floats sums[parts * down * across] = {};
      for (int k = 0; k < Depth; k += parts) {
#pragma GCC unroll 16
        for (int i = 0; i < parts * down * across; ++i) {
          const int term = k + i / (down * across);
          sums[i] += a(top + i / across % down, term) * b.cells[term][left + i % across];
        }
      }
#pragma GCC unroll 16
      for (int i = 0; i < down * across; ++i) {
        const int row = top + i / across, column = left + i % across;
        out.cells[row][column] = finish(
            parts == 1 ? sums[i] : sums[i] + sums[i + (parts - 1) * down * across], row, column);
      }
    }
  }
}

constexpr auto as_it_is = [](Floats x, auto...) { return x; };

template <int Rows, int Columns>
struct Weights {
  void step(float rate, float unbias) {
    for (int i = 0; i < Rows * values.width * lanes; ++i) {
      const float slope = (&grad(0, 0))[i] + 1e-15F;  // or the moments would turn subnormal
      float &first = (&mean(0, 0))[i], &second = (&square(0, 0))[i];
      first += 0.1F * (slope - first);
      second += 0.001F * (slope * slope - second);
      (&values(0, 0))[i] -= rate * first / (std::sqrt(second) * unbias + 1e-8F);
    }
  }

  Grid<Rows, Columns> values, grad, mean, square;
};

template <int Batch, int In, int Out>
struct Layer {
  void read(const float*& next) { weight.values.add_turned(next), bias.values.read(next); }
  void forward(Grid<Batch, In>& x, auto activate) {
    multiply(
        y, [&](int i, int k) { return x(i, k); }, weight.values,
        [&](Floats sum, int /*row*/, int column) {
          return activate(sum + bias.values.cells[0][column]);
        });
  }
  void pass_back(Grid<Batch, In>& dx, auto finish) {
    for (int j = 0; j < Out; ++j) {
      for (int i = 0; i < In; ++i) turned(j, i) = weight.values(i, j);
    }
    multiply(dx, [&](int i, int k) { return dy(i, k); }, turned, finish);
  }
  void learn(Grid<Batch, In>& x, float rate, float unbias) {
    multiply(weight.grad, [&](int i, int k) { return x(k, i); }, dy, as_it_is);
    multiply(bias.grad, [](int, int) { return 1.0F; }, dy, as_it_is);
    weight.step(rate, unbias), bias.step(rate, unbias);
  }

  Weights<In, Out> weight;
  Weights<1, Out> bias;
  Grid<Out, In> turned;
  Grid<Batch, Out> y, dy;
};

template <int Batch, int In, int Width, int Out, bool IsRelu, bool Trains>
struct Perceptron {
  explicit Perceptron(const float* next) {
    first.read(next), second.read(next), last.read(next), x.read(next);
    if (Trains) target.read(next);
  }

  float operator()() {
    const auto activate = [](Floats sum) {
      return IsRelu ? (sum > 0 ? sum : Floats{}) : tanh_of(sum);
    };
    first.forward(x, activate), second.forward(first.y, activate), last.forward(second.y, as_it_is);
    return Trains ? learn() : last.y(0, 0);
  }

  float learn() {
    Floats squares = {};
    for (int i = 0; i < Batch; ++i) {
      const Floats error = last.y.cells[i][0] - target.cells[i][0];
      squares += error * error;
      last.dy.cells[i][0] = error * (2.0F / (Batch * Out));
    }
    const auto through = [](auto& layer) {
      return [&layer](Floats grad, int row, int column) {
        const Floats y = layer.y.cells[row][column];
        return IsRelu ? (y > 0 ? grad : Floats{}) : grad - grad * y * y;
      };
    };
    last.pass_back(second.dy, through(second));
    second.pass_back(first.dy, through(first));
    bias_of_mean += 0.1 * (1 - bias_of_mean);
    bias_of_square += 0.001 * (1 - bias_of_square);
    const auto rate = static_cast<float>(1e-3 / bias_of_mean),
               unbias = static_cast<float>(1 / std::sqrt(bias_of_square));
    first.learn(x, rate, unbias), second.learn(first.y, rate, unbias),
        last.learn(second.y, rate, unbias);
    float loss = 0;
    for (int j = 0; j < Out; ++j) loss += squares[j];
    return loss / (Batch * Out);
  }

  Grid<Batch, In> x;
  Grid<Batch, Out> target;
  Layer<Batch, In, Width> first;
  Layer<Batch, Width, Width> second;
  Layer<Batch, Width, Out> last;
  double bias_of_mean = 0, bias_of_square = 0;
};

struct Streaming {
  static constexpr int size = 32, width = size / lanes;

  explicit Streaming(const float* next) {
    from_input.read(next), gates.read(next), gates.bias.values.add_turned(next), head.read(next);
    x = *next;
  }

  float operator()() {
    gates.forward(hidden, as_it_is);
    for (int i = 0; i < width; ++i) {
      const auto sum = [&](int gate) {
        return gates.y.cells[0][gate * width + i] + x * from_input.cells[0][gate * width + i];
      };
      const auto open = [&](int gate) { return 0.5F * tanh_of(0.5F * sum(gate)) + 0.5F; };
      cell.cells[0][i] = open(1) * cell.cells[0][i] + open(0) * tanh_of(sum(2));
      hidden.cells[0][i] = open(3) * tanh_of(cell.cells[0][i]);
    }
    head.forward(hidden, as_it_is);
    return head.y(0, 0);
  }

  Grid<1, size> hidden, cell;
  Grid<1, 4 * size> from_input;
  Layer<1, size, 4 * size> gates;
  Layer<1, size, 1> head;
  float x = 0;
};

template <class Network>
Floor floor_of(const std::vector<float>& values) {
  return [network = std::make_shared<Network>(values.data())] { return (*network)(); };
}

}  // namespace

Floor tiny_floor(const std::vector<float>& values) {
  return floor_of<Perceptron<32, 2, 16, 2, false, true>>(values);
}
Floor policy_floor(const std::vector<float>& values) {
  return floor_of<Perceptron<64, 4, 64, 1, true, true>>(values);
}
Floor one_sample_floor(const std::vector<float>& values) {
  return floor_of<Perceptron<1, 8, 32, 4, false, false>>(values);
}
Floor lstm_floor(const std::vector<float>& values) { return floor_of<Streaming>(values); }

}  // namespace bench
