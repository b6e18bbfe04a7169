#pragma once

#include <spool/nn/mpi/group.h>

#include <string>

namespace spool::detail {

std::string broadcast_text(const mpi::Group& group, const std::string& text, int root = 0);

/// Throws a RankError on every rank, with the first fact that differs, unless all have rank 0's.
void require_agreement(const mpi::Group& group, std::string_view failure,
                       const std::vector<std::string>& facts);

/// Overwrites the other ranks' tensors with rank 0's, in one message. The tensors have the same
/// shapes and dtypes everywhere, and it is the connection's turn to send.
void copy_from_first_rank(Connection& connection, const std::vector<Tensor>& tensors);

}  // namespace spool::detail
