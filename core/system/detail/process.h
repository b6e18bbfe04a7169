#pragma once

// What the library asks of the operating system about its own process.
#include <cstddef>
#include <cstdint>

namespace spool::detail {

int64_t process_id();
int64_t parent_process_id();
bool is_main_thread();

/// Has each fork call these, of which any may be null. It returns true, so that a static variable
/// can make the call.
bool on_fork(void (*before)(), void (*in_parent)(), void (*in_child)());
/// Has exit() call this with its status, or with 0 where the C library does not tell. A forked
/// child does not. There is room for one.
void on_exit_of_process(void (*call)(int status));

/// Sets a variable of the environment, unless it is there.
void suggest_variable(const char* name, const char* value);

/// Whether there is a limit on the address space or the data, as `ulimit -v` and `-d` set.
bool has_memory_limit();
// These two are only advice, and concern the whole pages within the range.
/// Huge pages take fewer faults to fill, and are quicker to stream through.
void ask_for_huge_pages(void* start, size_t bytes);
/// One call is cheaper than a fault for each page.
void ask_for_pages_now(void* start, size_t bytes);

bool output_is_terminal();
/// Sends the standard output nowhere. Returns what restore_output() takes.
int silence_output();
void restore_output(int original);

}  // namespace spool::detail
