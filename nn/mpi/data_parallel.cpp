#include <spool/autograd/detail/notes.h>
#include <spool/core/system/processor.h>
#include <spool/nn/mpi/data_parallel.h>
#include <spool/nn/mpi/detail/agreement.h>
#include <spool/nn/mpi/detail/averager.h>
#include <spool/ops/ops.h>

#include <fmt/format.h>

#include <cmath>
#include <sstream>

namespace spool::mpi {
namespace {

// In a checkpoint's metadata, where a plain Checkpoint passes over it: each rank's seed and
// counter.
constexpr const char* rank_generators_key = "spool.rank_generators";

void require_one_model(const Group& group, const nn::Module& module, DataParallelOptions options) {
  std::vector<std::string> facts;
  for (const auto& [name, parameter] : module.named_parameters()) {
    facts.push_back(fmt::format("the {}parameter {:?}, {} {}",
                                parameter.requires_grad() ? "" : "frozen ", name, parameter.dtype(),
                                parameter.shape()));
  }
  for (const auto& [name, buffer] : detail::buffers_of(module))
    facts.push_back(fmt::format("the buffer {:?}, {} {}", name, buffer.dtype(), buffer.shape()));
  detail::require_agreement(group, "DataParallel: the ranks have different models", facts);
  detail::require_agreement(group, "DataParallel: the ranks have different options",
                            {fmt::format("bucket_bytes = {}", options.bucket_bytes),
                             fmt::format("broadcast_buffers = {}", options.broadcast_buffers)});
}

// On another instruction set an optimizer's last bits differ, and the weights would drift apart. So
// all take the best one that is no better than any rank's own.
void share_instruction_set(const Group& group) {
  const std::vector<std::string> own = instruction_sets();
  const auto usable = std::ranges::find(own, instruction_set());
  const UseDevice on_cpu{Device()};
  for (size_t i = 0;; ++i) {
    const std::string name = detail::broadcast_text(group, i < own.size() ? own[i] : "");
    if (name.empty())
      throw RankError("DataParallel: the ranks' processors share no instruction set");
    const bool is_usable = std::find(usable, own.end(), name) != own.end();
    if (group.all_reduce(tensor(is_usable ? 1 : 0), Reduce::min).item<int>() == 1)
      return set_instruction_set(name);
  }
}

void copy_first_model(const nn::Module& module) {
  std::vector<Tensor> state = module.parameters();
  for (const auto& [name, buffer] : detail::buffers_of(module)) state.push_back(buffer);
  detail::Connection& connection = detail::Connection::open();
  connection.begin("the start of a DataParallel");
  detail::copy_from_first_rank(connection, state);
  connection.finish();
}

Tensor generator_entry() {
  const auto [seed, counter] = current_generator().state();
  return from_vector(std::vector{seed, counter});
}

// Rank 0 goes on with its stream, and seeds the others' from it.
void split_generators(const Group& group) {
  const auto first = group.broadcast(generator_entry()).to_vector<uint64_t>();
  if (group.rank() == 0) return;
  // The seed is changed, so that these bits are not the ones that rank 0 is about to draw.
  const auto words = detail::random_block({~first[0], first[1]}, group.rank());
  manual_seed(uint64_t{words[0]} << 32 | words[1]);
}

std::vector<RandomState> read_rank_generators(const std::string& path) {
  std::istringstream numbers(load_safetensors_metadata(path)[rank_generators_key]);
  std::vector<RandomState> states;
  for (RandomState state; numbers >> state.seed >> state.counter;) states.push_back(state);
  return states;
}

}  // namespace

DataParallel::DataParallel(const Group& group, nn::Module& module, DataParallelOptions options)
    : group_(group) {
  if (options.bucket_bytes < 1) {
    throw ValueError("DataParallel: bucket_bytes is {}; it must be at least 1",
                     options.bucket_bytes);
  }
  for (const auto& [name, parameter] : module.named_parameters()) {
    if (detail::notes_of(parameter).sink)
      throw ValueError("DataParallel: the parameter {:?} belongs to another one already", name);
  }
  if (group.size() == 1) return;
  require_one_model(group, module, options);
  share_instruction_set(group);
  copy_first_model(module);
  split_generators(group);
  averager_ = std::make_unique<detail::Averager>(module, options, [this] { return share(); });
}

DataParallel::DataParallel(const Group& group, nn::Module& module, nn::Batcher& loader,
                           DataParallelOptions options)
    : DataParallel(group, module, options) {
  group.shard(loader);
  loader_ = &loader;
}

DataParallel::~DataParallel() = default;

double DataParallel::share() const {
  return weighed_share_.value_or(loader_ ? loader_->share() : 1.0 / group_.size());
}

double DataParallel::weigh(double count) {
  if (!std::isfinite(count) || count < 0)
    throw ValueError("weigh: the count is {}; it must be finite and not negative", count);
  const UseDevice on_cpu{Device()};
  const auto total = group_.all_reduce(full({}, count, DType::f64)).item<double>();
  weighed_share_ = total > 0 ? count / total : 1.0 / group_.size();
  return total;
}

Tensor DataParallel::mean(const Tensor& value) const {
  const Tensor part = value.detach() * share();
  return group_.all_reduce(share() > 0 ? part : zeros_like(part));
}

void DataParallel::set_sync(bool on) {
  if (averager_) averager_->syncing = on;
}

void DataParallel::skip_backward() {
  if (!averager_) return;
  averager_->begin_pass([](const Tensor& /*parameter*/) { return false; }, false);
  averager_->end_pass();
}

void DataParallel::save(const nn::Checkpoint& checkpoint, const std::string& path) const {
  std::string generators;
  for (const Tensor& entry : group_.all_gather(generator_entry())) {
    for (const uint64_t number : entry.to_vector<uint64_t>())
      generators += fmt::format("{} ", number);
  }
  std::string fault;
  try {
    if (group_.rank() == 0) checkpoint.write(path, {{rank_generators_key, generators}});
  } catch (const FileError& error) {
    fault = error.what();
  }
  fault = detail::broadcast_text(group_, fault);
  if (!fault.empty()) throw FileError("{}", fault);
}

void DataParallel::load(nn::Checkpoint& checkpoint, const std::string& path) const {
  checkpoint.load(path);
  const std::vector<RandomState> states = read_rank_generators(path);
  split_generators(group_);
  if (std::ssize(states) == group_.size()) current_generator().set_state(states[group_.rank()]);
}

}  // namespace spool::mpi
