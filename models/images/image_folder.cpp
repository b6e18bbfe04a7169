#include <spool/models/images/detail/codecs.h>
#include <spool/models/images/image_files.h>
#include <spool/models/images/image_folder.h>

#include <set>

namespace spool::models {
namespace {

namespace fs = std::filesystem;

bool is_hidden(const fs::path& path) { return path.filename().string().starts_with('.'); }

bool is_among(const std::string& ending, std::string_view endings) {
  return endings.find(" " + ending + " ") != std::string_view::npos;
}

std::set<fs::path> pictures_below(const fs::path& folder) {
  std::set<fs::path> pictures;
  for (fs::recursive_directory_iterator entry(folder), end; entry != end; ++entry) {
    const std::string ending = detail::ending_of(entry->path());
    if (is_hidden(entry->path())) {
      entry.disable_recursion_pending();
    } else if (is_among(ending, " .jpg .jpeg .jpe .jfif .png ") && !entry->is_directory()) {
      pictures.insert(entry->path());
    } else if (is_among(ending,
                        " .webp .bmp .gif .tif .tiff .ppm .pgm .pbm .pnm .heic .heif .avif .jxl "
                        ".jp2 .tga .dng ")) {
      throw FileError(
          "ImageFolder: {:?} is a picture, but no JPEG or PNG. Convert it, or remove it.",
          entry->path().string());
    }
  }
  return pictures;
}

}  // namespace

ImageFolder::ImageFolder(const fs::path& folder, std::function<Tensor(const Tensor&)> transform) try
    : transform_(std::move(transform)) {
  for (const fs::path& each : std::set<fs::path>(fs::directory_iterator(folder), {})) {
    if (is_hidden(each) || !fs::is_directory(each)) continue;
    const std::set<fs::path> pictures = pictures_below(each);
    for (const fs::path& picture : pictures) pictures_.emplace_back(picture, classes_.size());
    if (!pictures.empty()) classes_.push_back(each.filename());
  }
  if (classes_.empty()) {
    throw FileError(
        "ImageFolder: {:?} has no folder with JPEG or PNG pictures. It needs one for each class.",
        folder.string());
  }
} catch (const fs::filesystem_error& error) {
  throw FileError("ImageFolder: {:?}: {}", error.path1().string(), error.code().message());
}

const fs::path& ImageFolder::path(int64_t index) const {
  if (index < 0 || index >= size())
    throw IndexError("ImageFolder: there is no picture {} among {}", index, size());
  return pictures_[index].first;
}

std::pair<Tensor, int64_t> ImageFolder::get(int64_t index) const {
  const Tensor image = load_image(path(index));
  return {transform_ ? transform_(image) : image, pictures_[index].second};
}

}  // namespace spool::models
