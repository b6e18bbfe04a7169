#pragma once

// Writing a function as a header of plain C.

#include <spool/autograd/inputs.h>

#include <filesystem>
#include <functional>
#include <string>
#include <vector>

namespace spool {

struct COptions {
  std::string name = {};  ///< what all its identifiers start with; by default the file's stem
};

/// Writes one header, in C99 that is also C++, which computes f for inputs of the examples' shapes.
/// For "net.h" it has:
///
///     typedef struct { ... } net_state;  // all that f writes to, and the temporaries
///     void net_init(net_state* state);   // to the values at the time of saving
///     int net_run(net_state* state, const float* input_0, ..., float* output_0, ...);
///     void* net_find(net_state* state, const char* name, size_t* bytes);
///
/// net_run returns 0, or 1 for an index out of range, and then it has changed nothing. f may be a
/// whole training step. It is called twice, and then all that it has done to tensors is undone.
/// What C cannot repeat is refused with the op and the line, and a file that was at `header` then
/// stays.
void save_c(const std::filesystem::path& header,
            const std::function<std::vector<Tensor>(Inputs)>& f, const Inputs& examples,
            const COptions& options = {});
/// For a function with one result.
void save_c(const std::filesystem::path& header, const Function& f, const Inputs& examples,
            const COptions& options = {});

}  // namespace spool
