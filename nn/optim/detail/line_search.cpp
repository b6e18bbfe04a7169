#include <spool/nn/optim/detail/line_search.h>

#include <algorithm>
#include <cmath>

namespace spool::detail {
namespace {

// The minimum of the cubic that has both points' losses and slopes, kept within low .. high. Where
// there is none, as beside an infinite loss, it is the middle.
double cubic_minimum(const LinePoint& a, const LinePoint& b, double low, double high) {
  if (a.distance > b.distance) return cubic_minimum(b, a, low, high);
  const double width = b.distance - a.distance;
  const double bend = a.slope + b.slope - 3 * (b.loss - a.loss) / width;
  const double root = std::sqrt(bend * bend - a.slope * b.slope);
  const double at = b.distance - width * (b.slope + root - bend) / (b.slope - a.slope + 2 * root);
  return std::isnan(at) ? (low + high) / 2 : std::min(std::max(at, low), high);
}

// A NaN has not fallen enough, so the search backs away from it.
bool has_fallen_enough(const LinePoint& point, const LinePoint& start) {
  return point.loss <= start.loss + 1e-4 * point.distance * start.slope;
}

bool has_flattened(const LinePoint& point, const LinePoint& start) {
  return std::abs(point.slope) <= -0.9 * start.slope;
}

// Narrows an interval that holds an acceptable point.
LinePoint narrow_bracket(FunctionRef<LinePoint(double)> probe, const LinePoint& start,
                         LinePoint best, LinePoint other, int64_t budget, double resolution) {
  if (other.loss < best.loss) std::swap(best, other);
  bool crept = false;
  for (; budget > 0; --budget) {
    const double low = std::min(best.distance, other.distance);
    const double high = std::max(best.distance, other.distance);
    if (high - low < resolution) break;

    // A probe close to an end gains little, so it is allowed only once in a row.
    double at = cubic_minimum(best, other, low, high);
    const double margin = 0.1 * (high - low);
    const bool creeping = std::min(high - at, at - low) < margin;
    crept = creeping && !crept && low < at && at < high;
    if (creeping && !crept) at = std::clamp(at, low + margin, high - margin);

    LinePoint point = probe(at);
    if (!has_fallen_enough(point, start) || point.loss >= best.loss) {
      other = std::move(point);
      if (other.loss < best.loss) std::swap(best, other);
    } else if (has_flattened(point, start)) {
      return point;
    } else {
      if (point.slope * (other.distance - best.distance) >= 0) other = best;
      best = std::move(point);
    }
  }
  return best;
}

}  // namespace

LinePoint strong_wolfe_search(FunctionRef<LinePoint(double)> probe, const LinePoint& start,
                              double distance, int64_t budget, double resolution) {
  LinePoint previous = start;
  LinePoint point = probe(distance);
  for (int64_t used = 0; used < budget; ++used) {
    const bool overshot =
        !has_fallen_enough(point, start) || (used > 1 && point.loss >= previous.loss);
    if (!overshot && has_flattened(point, start)) return point;
    if (overshot || point.slope >= 0)
      return narrow_bracket(probe, start, previous, point, budget - used, resolution);

    const double least = point.distance + 0.01 * (point.distance - previous.distance);
    const double further = cubic_minimum(previous, point, least, 10 * point.distance);
    previous = std::exchange(point, probe(further));
  }
  return point.loss < start.loss ? point : start;
}

}  // namespace spool::detail
