#include <spool/core/system/detail/process.h>
#include <spool/nn/mpi/detail/connection.h>
#include <spool/nn/mpi/detail/cores.h>

#include <fmt/ranges.h>

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <thread>

namespace spool::detail {
namespace {

using namespace std::chrono_literals;
using Clock = std::chrono::steady_clock;

// MPI counts in ints.
constexpr int64_t most_in_message = int64_t{1} << 27;

// How long a rank that has failed waits for the others to fail as well, and to say why.
constexpr auto grace_after_failure = 2s;

}  // namespace

Connection& Connection::open() {
  int ended = 0;
  MPI_Finalized(&ended);
  if (ended != 0)
    throw mpi::RankError("Group: the program has ended MPI, which cannot start again");
  static Connection& connection = *new Connection;  // it is needed after the static destructors
  return connection;
}

Connection::Connection() {
  int started = 0;
  MPI_Initialized(&started);
  if (started == 0) {
    // Without a launcher, Open MPI would start a daemon for a group of one.
    suggest_variable("OMPI_MCA_ess_singleton_isolated", "1");
    int provided = 0;
    MPI_Init_thread(nullptr, nullptr, MPI_THREAD_SERIALIZED, &provided);

    // Not in a destructor: by now main's catch block has had its say, and the status is known.
    static Connection* const self = this;
    on_exit_of_process([](int status) {
      int ended = 0;
      MPI_Finalized(&ended);
      if (ended != 0) return;
      self->exit_status_ = status;
      MPI_Finalize();
    });
  }

  for (MPI_Comm* own : {&announcements_, &data_}) {
    MPI_Comm_dup(MPI_COMM_WORLD, own);
    MPI_Comm_set_errhandler(*own, MPI_ERRORS_ARE_FATAL);
  }
  MPI_Comm_rank(data_, &rank_);
  MPI_Comm_size(data_, &size_);
  if (size_ > 1) rank_on_machine_ = share_cores(data_);

  // Whoever calls MPI_Finalize, it first deletes the attributes of MPI_COMM_SELF.
  const auto on_finalize = [](MPI_Comm, int, void* self, void*) -> int {
    static_cast<Connection*>(self)->leave();
    return MPI_SUCCESS;
  };
  int key = 0;
  MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, on_finalize, &key, nullptr);
  MPI_Comm_set_attr(MPI_COMM_SELF, key, this);
}

// NOLINTBEGIN(clang-analyzer-optin.mpi.MPI-Checker): requests are tested, in other functions
Connection::Ticket Connection::announce(const std::string& call) {
  if (announcements_ == MPI_COMM_NULL) throw mpi::RankError("{}: the program has ended MPI", call);
  auto& [own, all, request] = calls_.emplace_back();
  own.hash = std::hash<std::string>()(call);
  call.copy(own.text.data(), own.text.size() - 1);
  all.resize(size_);
  MPI_Iallgather(&own, sizeof own, MPI_BYTE, all.data(), sizeof own, MPI_BYTE, announcements_,
                 &request);
  return oldest_ + std::ssize(calls_) - 1;
}
// NOLINTEND(clang-analyzer-optin.mpi.MPI-Checker)

bool Connection::has_turn(Ticket ticket) {
  if (ticket != oldest_) return false;
  if (agreed_) return true;
  Call& call = calls_.front();
  int arrived = 0;
  MPI_Test(&call.request, &arrived, MPI_STATUS_IGNORE);
  if (arrived == 0) return false;

  const auto other = std::ranges::find_if(
      call.all, [&](const Announcement& each) { return each != call.all.front(); });
  agreed_ = other == call.all.end();
  if (agreed_) return true;
  const std::string dispute =
      fmt::format("the ranks are out of step: rank 0 is at {}, but rank {} is at {}",
                  call.all.front().text.data(), other - call.all.begin(), other->text.data());
  finish();
  if (!calls_.empty()) end_job(dispute);  // the others may never answer the later ones
  throw mpi::RankError("{}", dispute);
}

void Connection::await_turn(Ticket ticket) {
  if (ticket != oldest_) {
    end_job(fmt::format("it did not finish {}, which the others may be waiting for",
                        calls_.front().own.text.data()));
  }
  wait_until([&] { return has_turn(ticket); }, true);
}

// A collective call does not tell who is missing. So a rank that has waited for a while says so to
// all, and those that have not said so in the end are the ones.
// NOLINTBEGIN(clang-analyzer-optin.mpi.MPI-Checker): the sends are not waited for
void Connection::wait_until(FunctionRef<bool()> is_done, bool may_rest) {
  static const char nothing = 0;
  constexpr Ticket tags = 32767;
  const Clock::time_point start = Clock::now();
  for (bool has_said = false; !is_done();) {
    const std::chrono::duration<double> waited = Clock::now() - start;
    // A short wait gives the core to whoever else wants it, and a long one leaves it idle.
    may_rest&& waited > 50ms ? std::this_thread::sleep_for(200us) : std::this_thread::yield();
    if (may_rest && exit_status_ != 0 && waited > grace_after_failure)
      end_job("the others have gone on without it");
    if (waited.count() < patience / 4) continue;

    for (int other = 0; other < size_ && !has_said; ++other) {
      MPI_Request sent = MPI_REQUEST_NULL;
      MPI_Isend(&nothing, 0, MPI_BYTE, other, static_cast<int>(oldest_ % tags), announcements_,
                &sent);
      MPI_Request_free(&sent);
    }
    has_said = true;
    if (waited.count() < patience) continue;

    std::vector<int> silent;
    for (int other = 0, is_there = 0; other < size_; ++other) {
      MPI_Iprobe(other, MPI_ANY_TAG, announcements_, &is_there, MPI_STATUS_IGNORE);
      bool waits_here = false;
      while (is_there != 0) {
        MPI_Status status;
        MPI_Recv(nullptr, 0, MPI_BYTE, other, MPI_ANY_TAG, announcements_, &status);
        waits_here = status.MPI_TAG == oldest_ % tags || status.MPI_TAG == (oldest_ + 1) % tags;
        MPI_Iprobe(other, MPI_ANY_TAG, announcements_, &is_there, MPI_STATUS_IGNORE);
      }
      if (!waits_here && other != rank_) silent.push_back(other);
    }
    const std::string who =
        silent.empty() ? "the others" : fmt::format("rank {}", fmt::join(silent, ", rank "));
    end_job(fmt::format("no answer has come from {} for {} s, at {}", who, patience,
                        calls_.empty() ? "a transfer" : calls_.front().own.text.data()));
  }
}
// NOLINTEND(clang-analyzer-optin.mpi.MPI-Checker)

void Connection::start_broadcast(const Array& elements, int root) {
  in_transfer_.push_back(elements.reached(Access::expose));
  const int64_t bytes = elements.numel() * size_of(elements.dtype());
  for (int64_t done = 0; done < bytes; done += most_in_message) {
    MPI_Ibcast(elements.bytes() + done, static_cast<int>(std::min(most_in_message, bytes - done)),
               MPI_BYTE, root, data_, &transfers_.emplace_back());
  }
}

// Not in place, because Open MPI then takes an algorithm that does not scale.
void Connection::start_reduce(const Array& own, const Array& result, mpi::Reduce how) {
  in_transfer_.push_back(own.reached(Access::expose));
  in_transfer_.push_back(result.reached(Access::expose));
  MPI_Datatype type = MPI_INT64_T;
  if (is_floating(own.dtype()))
    type = dispatch_floating(own.dtype(),
                             []<class T>() { return sizeof(T) == 4 ? MPI_FLOAT : MPI_DOUBLE; });
  MPI_Op op = MPI_SUM;
  if (how != mpi::Reduce::sum) op = how == mpi::Reduce::min ? MPI_MIN : MPI_MAX;
  for (int64_t done = 0; done < own.numel(); done += most_in_message) {
    const int64_t offset = done * size_of(own.dtype());
    MPI_Iallreduce(own.bytes() + offset, result.bytes() + offset,
                   static_cast<int>(std::min(most_in_message, own.numel() - done)), type, op, data_,
                   &transfers_.emplace_back());
  }
}

bool Connection::poll() {
  for (; !transfers_.empty(); transfers_.pop_back()) {
    int done = 0;
    MPI_Test(&transfers_.back(), &done, MPI_STATUS_IGNORE);
    if (done == 0) return false;
  }
  in_transfer_.clear();
  return true;
}

void Connection::wait() {
  wait_until([&] { return poll(); }, false);
}

void Connection::finish() {
  wait();
  calls_.pop_front();
  ++oldest_;
  agreed_ = false;
}

void Connection::leave() {
  std::fflush(nullptr);  // before any rank can end the job
  try {
    begin("the end of its program");
    finish();
  } catch (const mpi::RankError& error) {
    end_job(error.what());
  }
  MPI_Comm_free(&announcements_);
  MPI_Comm_free(&data_);
}

void Connection::end_job(const std::string& reason) const {
  const std::string how =
      exit_status_ == 0 ? "" : fmt::format(", having failed with status {}", exit_status_);
  fmt::print(stderr, "spool: rank {} ends the job{}: {}\n", rank_, how, reason);
  std::fflush(nullptr);
  std::this_thread::sleep_for(200ms);  // a launcher may drop the output that it has yet to read
  MPI_Abort(MPI_COMM_WORLD, exit_status_ == 0 ? EXIT_FAILURE : exit_status_);
  std::abort();
}

}  // namespace spool::detail
