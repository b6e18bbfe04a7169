#pragma once

#include <spool/core/base/function_ref.h>
#include <spool/nn/mpi/group.h>

#include <mpi.h>

#include <array>
#include <deque>
#include <optional>
#include <string>

namespace spool::detail {

/// This process's line to the other ranks, from the first Group until MPI ends.
///
/// Every call starts with the same message, an announcement, in which each rank tells all the
/// others what it is about to do. Data moves only once they agree. Leaving is announced too, so a
/// rank that takes another path is found out at the others' next call, and nobody waits for ever.
///
/// Calls may be announced while an earlier one is open, as when one backward pass goes through two
/// models. They take turns in that order.
class Connection {
 public:
  /// Counts the calls that have been announced.
  using Ticket = int64_t;

  static Connection& open();

  int rank() const { return rank_; }
  int rank_on_machine() const { return rank_on_machine_; }
  int size() const { return size_; }

  Ticket announce(const std::string& call);
  /// Whether the call is the oldest and every rank has announced it. It does not block. Where they
  /// announced different ones, it drops the call and throws.
  bool has_turn(Ticket ticket);
  /// Blocks until then. An older call that is still open has been abandoned, and ends the job.
  void await_turn(Ticket ticket);
  void begin(const std::string& call) { await_turn(announce(call)); }

  // For the call whose turn it is. The arrays are row-major, and are held until they are done with.
  void start_broadcast(const Array& elements, int root);
  /// Of float32, float64 or int64, and not by Reduce::mean.
  void start_reduce(const Array& own, const Array& result, mpi::Reduce how);
  /// Moves what has been started along, which MPI does only inside its calls. True once all is
  /// done.
  bool poll();
  void wait();
  /// Waits, and closes the call.
  void finish();

  double patience = 1800;  ///< in seconds, for each wait

 private:
  struct Announcement {
    size_t hash = 0;
    std::array<char, 120> text = {};  ///< cut short if need be

    bool operator==(const Announcement&) const = default;
  };

  struct Call {
    Announcement own;
    std::vector<Announcement> all;
    MPI_Request request = MPI_REQUEST_NULL;
  };

  Connection();
  void wait_until(FunctionRef<bool()> is_done, bool may_rest);
  void leave();
  [[noreturn]] void end_job(const std::string& reason) const;

  MPI_Comm announcements_ = MPI_COMM_NULL;  ///< null again once this rank has left
  MPI_Comm data_ = MPI_COMM_NULL;
  int rank_ = 0;
  int rank_on_machine_ = 0;
  int size_ = 1;
  int exit_status_ = 0;

  std::deque<Call> calls_;  ///< the open ones, which MPI writes to where they are
  Ticket oldest_ = 0;
  bool agreed_ = false;  ///< on the oldest
  std::vector<MPI_Request> transfers_;
  std::vector<Array> in_transfer_;
};

}  // namespace spool::detail
