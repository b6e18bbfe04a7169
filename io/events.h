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
/// A folder holds one run, and has one writer at a time.
class EventWriter {
 public:
  /// Makes the folder if need be, and a new file in it. TensorBoard drops the points that earlier
  /// files have from `first_step` on, so a resumed run passes the first step that it will write.
  explicit EventWriter(const std::string& folder, int64_t first_step = 0);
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
