#pragma once

#include <cstdint>
#include <cstdio>
#include <memory>
#include <string>
#include <string_view>

namespace spool {

/// Writes training curves for `tensorboard --logdir FOLDER`.
///
///     EventWriter curves("runs/first");
///     curves.scalar("loss", loss.item<double>(), adam.steps());
///
/// A folder has one writer at a time.
class EventWriter {
 public:
  /// Makes the folder if need be, and a new file in it. A fresh run, whose `first_step` is 0 or 1,
  /// goes into "run-2", "run-3" and so on inside a folder that has curves already.
  ///
  /// A resumed run passes the first step that it will write, and TensorBoard drops its earlier
  /// points from there on. It goes on in the latest run of that `name`, which only tells runs
  /// apart.
  explicit EventWriter(const std::string& folder, int64_t first_step = 0,
                       const std::string& name = "");
  EventWriter(EventWriter&&) = default;
  EventWriter& operator=(EventWriter&&) = default;
  ~EventWriter() = default;

  /// Adds a point, as a float32, to the curve named `tag`, in UTF-8. Once this returns, the point
  /// is in the file, even if the program is killed.
  void scalar(std::string_view tag, double value, int64_t step);

  const std::string& path() const { return path_; }

 private:
  void write_event(int64_t step, const std::string& content);

  std::string path_;
  std::shared_ptr<std::FILE> file_;
};

}  // namespace spool
