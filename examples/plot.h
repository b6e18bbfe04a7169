// A picture of some curves, for the examples.
#pragma once

#include <spool/spool.h>

#include <fstream>

/// Writes an SVG file, in which each curve is a list of heights, evenly spaced from left to right.
inline void save_plot(const std::string& path, const std::string& title,
                      const std::vector<std::pair<std::string, spool::Tensor>>& curves) {
  constexpr std::array colours = {"#999", "#06c", "#e60"};
  spool::Inputs all;
  for (const auto& curve : curves) all.push_back(curve.second);
  const spool::Tensor low = min(spool::concat(all)), high = max(spool::concat(all));
  std::ofstream file(path);
  file << "<svg xmlns='http://www.w3.org/2000/svg' viewBox='0 0 640 400' font-family='sans-serif' "
          "style='background:white'>\n<text x='20' y='24'>"
       << title << "</text>\n";
  for (size_t i = 0; i < curves.size(); ++i) {
    const char* colour = colours[i % colours.size()];
    file << fmt::format("<text x='{}' y='390' fill='{}'>{}</text>\n", 20 + 200 * i, colour,
                        curves[i].first)
         << fmt::format("<polyline fill='none' stroke-width='2' stroke='{}' points='", colour);
    const auto heights = (360 - 320 * (all[i] - low) / (high - low)).to_vector<double>();
    for (size_t j = 0; j < heights.size(); ++j)
      file << fmt::format("{},{:.1f} ", 20 + 600 * j / (heights.size() - 1), heights[j]);
    file << "'/>\n";
  }
  if (!(file << "</svg>\n").flush()) throw spool::FileError("cannot write {:?}", path);
  fmt::print("wrote {:?}\n", path);
}
