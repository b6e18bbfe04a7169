#include "models/recorded.h"

TEST_CASE("sound files keep their samples, and a damaged one is refused") {
  const TemporaryFolder folder;
  const Tensor tones = 0.5 * sin(outer(tensor({0.05, 0.11}), arange(30000)));
  for (const auto& [name, tolerance] :
       {std::pair("a.WAV", 0.0), {"a.flac", 1e-6}, {"a.ogg", 0.2}}) {
    INFO(name);
    const std::string path = folder.path(name);
    models::save_sound(path, {tones, 16000});
    const Sound sound = models::load_sound(path);
    CHECK(sound.sample_rate == 16000);
    CHECK(near(sound.samples, tones, tolerance));
    std::filesystem::resize_file(path, std::filesystem::file_size(path) - 300);
    CHECK(refuses<FileError>([&] { models::load_sound(path); }, {name}));
  }
  CHECK(refuses<ValueError>([&] { models::save_sound(folder.path("b.flac"), {3 * tones, 8000}); },
                            {"between -1 and 1"}));
  CHECK(refuses<ShapeError>(
      [&] { models::save_sound(folder.path("b.wav"), {transpose(tones), 8000}); }));
  CHECK(refuses<FileError>([&] { models::load_sound(folder.write("c.wav", "<html>")); },
                           {"web page"}));
}
