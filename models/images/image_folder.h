#pragma once

#include <spool/autograd/tensor.h>

#include <filesystem>
#include <functional>
#include <string>
#include <vector>

namespace spool::models {

/// A Dataset of the pictures in a folder that has a folder for each class. It takes the files that
/// end in .jpg, .jpeg or .png, at any depth, in the order of their paths. It passes over names that
/// start with a dot, and folders without pictures.
class ImageFolder {
 public:
  /// `transform` gets what load_image gives, and has to bring all pictures to one size. A model's
  /// `prepare` does. Refuses a folder without a class.
  explicit ImageFolder(const std::filesystem::path& folder,
                       std::function<Tensor(const Tensor&)> transform = {});

  int64_t size() const { return std::ssize(pictures_); }
  /// A picture, and the number of its class.
  std::pair<Tensor, int64_t> get(int64_t index) const;
  const std::filesystem::path& path(int64_t index) const;
  /// The folders' names, in order.
  const std::vector<std::string>& classes() const { return classes_; }

 private:
  std::vector<std::string> classes_;
  std::vector<std::pair<std::filesystem::path, int64_t>> pictures_;
  std::function<Tensor(const Tensor&)> transform_;
};

}  // namespace spool::models
