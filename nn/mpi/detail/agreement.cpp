#include <spool/core/parallel.h>
#include <spool/nn/mpi/detail/agreement.h>
#include <spool/nn/mpi/detail/connection.h>
#include <spool/ops/shapes/copies.h>

#include <algorithm>
#include <cstring>

namespace spool::detail {

std::string broadcast_text(const mpi::Group& group, const std::string& text, int root) {
  const UseDevice on_cpu{Device()};
  const Tensor bytes = group.broadcast(from_vector<uint8_t>({text.begin(), text.end()}), root);
  return {bytes.data<uint8_t>().begin(), bytes.data<uint8_t>().end()};
}

void require_agreement(const mpi::Group& group, std::string_view failure,
                       const std::vector<std::string>& facts) {
  const UseDevice on_cpu{Device()};
  std::vector<int64_t> hashes(facts.size());
  std::ranges::transform(facts, hashes.begin(), std::hash<std::string>());
  const auto first_ranks = group.broadcast(from_vector(hashes)).to_vector<int64_t>();

  // The least of these numbers stands for the earliest fact that differs, on the lowest rank.
  constexpr int64_t none = INT64_MAX;
  const int64_t same = std::ranges::mismatch(hashes, first_ranks).in1 - hashes.begin();
  const int64_t own = hashes == first_ranks ? none : same * group.size() + group.rank();
  const auto least = group.all_reduce(full({}, own, DType::i64), mpi::Reduce::min).item<int64_t>();
  if (least == none) return;

  const int64_t place = least / group.size();
  const int rank = static_cast<int>(least % group.size());
  const std::string fact = place < std::ssize(facts) ? facts[place] : "nothing more";
  const std::string expected = broadcast_text(group, fact);
  const std::string found = broadcast_text(group, fact, rank);
  throw mpi::RankError("{}. The first difference:\n  rank 0 has {}\n  rank {} has {}", failure,
                       expected, rank, found);
}

void copy_from_first_rank(Connection& connection, const std::vector<Tensor>& tensors) {
  const auto bytes_of = [](const Tensor& x) { return x.numel() * size_of(x.dtype()); };
  const auto words_of = [&](const Tensor& x) { return divide_up(bytes_of(x), sizeof(int64_t)); };
  int64_t words = 0;
  for (const Tensor& tensor : tensors) words += words_of(tensor);
  if (words == 0) return;

  const UseDevice on_cpu{Device()};
  const Tensor message = zeros({words}, DType::i64);
  const auto for_each_part = [&](const auto& visit) {
    const int64_t* start = message.data<int64_t>().data();
    for (const Tensor& tensor : tensors) {
      if (tensor.numel() == 0) continue;
      visit(tensor.detach(), Tensor(Array::borrow(start, tensor.shape(), tensor.dtype(), false)));
      start += words_of(tensor);
    }
  };

  const bool sending = connection.rank() == 0;
  if (sending) for_each_part([](const Tensor& own, Tensor part) { part.assign(own); });
  connection.start_broadcast(message.array(), 0);
  connection.wait();
  if (sending) return;
  // A needless write would make a constant, such as a mask, stale for the graphs that saved it.
  for_each_part([&](Tensor own, const Tensor& part) {
    if (std::memcmp(contiguous(to(own, Device())).array().reached(Access::read).bytes(),
                    part.array().bytes(), bytes_of(own)) != 0)
      own.assign(part);
  });
}

}  // namespace spool::detail
