// spool's side of the benchmark: the rows, each at its own sizes and at some near them.
#pragma once

#include <spool/autograd/inputs.h>
#include <spool/io/tensor_map.h>

#include <functional>
#include <string>
#include <vector>

namespace bench {

/// One iteration, which returns everything that it computes.
using Step = std::function<std::vector<spool::Tensor>(const spool::Inputs&)>;

/// One row at one size, ready to run.
struct Workload {
  void run() const { step(arguments); }

  Step step;
  spool::Inputs arguments = {};
  spool::TensorMap inputs = {};  ///< all that a peer needs to compute the same
  /// Runs from the start, and returns what the peers' results are held against.
  std::function<spool::TensorMap(const Workload&)> results = {};

  double work = 0;  ///< what the time should be proportional to: ops, elements or arithmetic
  // What no implementation can avoid. These are zero where the cost of calling ops is the limit.
  double flops = 0;
  int64_t bytes_read = 0;
  int64_t bytes_written = 0;
};

using Maker = std::function<Workload(spool::DType)>;

/// The workload from a fixed seed. On a device, its iterations end when the device has done them.
Workload seeded(const Maker& make, bool compiled, spool::DType dtype = spool::DType::f32);

struct Neighbour {
  std::string difference;
  Maker make;
};

struct Row {
  std::string name;
  Maker make;
  std::vector<Neighbour> neighbours;
};

/// One iteration is the forward pass and all the gradients, from a random seed.
std::vector<Row> gradient_rows();

/// One iteration is a whole step with Adam, or in `grad/samples` the gradient of each sample.
std::vector<Row> training_rows();

/// Single calls, for costs.py. With BENCH_CSV in the environment, `cost/csv` loads that file.
std::vector<Row> cost_rows();
/// Those among them that are one op with its gradients.
std::vector<Row> op_rows();

}  // namespace bench
