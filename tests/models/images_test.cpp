#include <zlib.h>

#include "models/recorded.h"

TEST_CASE("pictures of every kind load as Pillow loads them, upright") {
  for (const auto& [name, expected] :
       load_safetensors(tiny_models / "pictures/pixels.safetensors")) {
    INFO(name);
    const Tensor image = models::load_image(tiny_models / "pictures" / name);
    REQUIRE(image.shape() == expected.shape());
    CHECK(image.is_contiguous());
    // JPEG decoders may round differently.
    CHECK(max(abs(cast(image, DType::i32) - expected)).item<int>() <=
          (name.ends_with(".jpg") ? 2 : 0));
  }
}

TEST_CASE("a saved picture loads again, and a wrong tensor leaves the file as it was") {
  const TemporaryFolder folder;
  const Tensor image = cast(reshape(arange(3 * 8 * 9), {3, 8, 9}), DType::u8);
  models::save_image(folder.path("a.PNG"), image);
  CHECK(refuses<DTypeError>([&] { models::save_image(folder.path("a.PNG"), image / 255); },
                            {"uint8"}));
  CHECK(refuses<ShapeError>([&] { models::save_image(folder.path("a.PNG"), image[Slice{1}]); }));
  CHECK(refuses<ValueError>([&] { models::save_image(folder.path("a.gif"), image); }, {".png"}));
  CHECK(same(models::load_image(folder.path("a.PNG")), image));
  models::save_image(folder.path("a.jpg"), image[0]);
  CHECK(near(1.0 * models::load_image(folder.path("a.jpg")),
             1.0 * broadcast_to(image[0], {3, 8, 9}), 0.05));
}

TEST_CASE("a picture that is cut short, or claims a huge size, is refused") {
  const TemporaryFolder folder;
  for (const char* name : {"mode_RGB.png", "mode_RGB.jpg", "progressive.jpg"}) {
    const std::string bytes = read_file(tiny_models / "pictures" / name);
    for (size_t size = 3; size + 16 < bytes.size(); size += 7) {
      INFO(name << " cut to " << size);
      CHECK(refuses<FileError>(
          [&] { models::load_image(folder.write("cut", bytes.substr(0, size))); }, {"cut short"}));
    }
  }

  std::string jpeg = read_file(tiny_models / "pictures/mode_RGB.jpg");
  jpeg.replace(jpeg.find("\xFF\xC0") + 5, 4, "\xF0\xF0\xF0\xF0");
  CHECK(refuses<FileError>([&] { models::load_image(folder.write("huge", jpeg)); },
                           {"61680 by 61680"}));
  std::string png = read_file(tiny_models / "pictures/mode_RGB.png");
  png[16] = png[20] = 0x40;
  const auto checksum = crc32(0, reinterpret_cast<const Bytef*>(png.data()) + 12, 17);
  for (int i = 0; i < 4; ++i) png[29 + i] = static_cast<char>(checksum >> (24 - 8 * i));
  CHECK(refuses<FileError>([&] { models::load_image(folder.write("huge", png)); }, {"the limit"}));
  CHECK(refuses<FileError>([&] { models::load_image(folder.write("page", "<html>")); },
                           {"web page"}));
}

TEST_CASE("a folder of classes is a dataset, without its hidden and other files") {
  const TemporaryFolder folder;
  CHECK(refuses<FileError>([&] { models::ImageFolder(folder.path("")); }, {"one for each class"}));
  for (const char* name : {"dogs/b.JPG", "dogs/old/a.png", "cats/c.jpeg", ".cache/d.png"}) {
    std::filesystem::create_directories(std::filesystem::path(folder.path(name)).parent_path());
    models::save_image(folder.path(name), zeros({3, 30, 400}, DType::u8));
  }
  folder.write("cats/._c.jpeg", "");
  folder.write("cats/notes.txt", "");
  const models::ImageFolder pictures(folder.path(""), models::ImagePreparation{.size = 8});
  CHECK(pictures.classes() == std::vector<std::string>{"cats", "dogs"});
  nn::DataLoader loader(pictures, {.batch_size = 9, .workers = 2});
  const auto [images, labels] = *loader.begin();
  CHECK(images.shape() == Shape{3, 3, 8, 8});
  CHECK(same(labels, integers({0, 1, 1})));
}

TEST_CASE("a picture of another format is refused, and not left out") {
  const TemporaryFolder folder;
  for (const char* name : {"cats", "dogs"}) std::filesystem::create_directory(folder.path(name));
  models::save_image(folder.path("dogs/a.png"), zeros({3, 4, 4}, DType::u8));
  folder.write("cats/b.WebP", "RIFF");
  CHECK(refuses<FileError>([&] { models::ImageFolder(folder.path("")); }, {"b.WebP"}));
}

TEST_CASE("a picture is turned upright by its XMP") {
  const TemporaryFolder folder;
  models::save_image(folder.path("a.jpg"), zeros({3, 8, 16}, DType::u8));
  for (const char* tag :
       {"<x tiff:Orientation=\"6\"/>", "<tiff:Orientation>8</tiff:Orientation>"}) {
    const std::string data = std::string("http://ns.adobe.com/xap/1.0/") + '\0' + tag;
    const std::string marker =
        std::string("\xFF\xE1\0", 3) + static_cast<char>(data.size() + 2) + data;
    const std::string path =
        folder.write("b.jpg", read_file(folder.path("a.jpg")).insert(2, marker));
    CHECK(models::load_image(path).shape() == Shape{3, 16, 8});
  }
}

TEST_CASE("preparing a photo takes less memory than the photo") {
  const Tensor photo = full({3, 1500, 2000}, 255, DType::u8);
  const int64_t before = live_bytes();
  reset_peak_memory();
  const Tensor x = models::ImagePreparation{.mean = {0, 0, 0}, .stddev = {1, 1, 1}}(photo);
  CHECK(memory_use().peak - before < photo.numel());
  CHECK(near(x, ones({3, 224, 224})));
}
