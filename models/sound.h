#pragma once

#include <spool/autograd/tensor.h>

#include <filesystem>

namespace spool {

struct Sound {
  Tensor samples;  ///< float32 [channels, frames], from -1 to 1
  int64_t sample_rate;
};

namespace models {

using spool::Sound;

/// The most samples, of all channels, that load_sound takes.
inline constexpr int64_t max_sound_samples = int64_t{1} << 31;

/// WAV, FLAC, Ogg, MP3, AIFF, or whatever else libsndfile reads. A file that is cut short or
/// corrupt is a FileError.
Sound load_sound(const std::filesystem::path& path);

/// The samples may also be [frames]. The name's ending chooses the format: .wav holds float32
/// exactly, .flac 24 bits, and .ogg is lossy. Those two refuse a sample beyond -1 or 1. The file is
/// replaced all at once.
void save_sound(const std::filesystem::path& path, const Sound& sound);

}  // namespace models
}  // namespace spool
