// Coordinates here are of edges: pixel i lies from i to i + 1. The kernel's are of centres, which is half a pixel less.
#include "media/placement.h"

#include <algorithm>
#include <array>
#include <cmath>

namespace pinring::images {
namespace {

// A coordinate as a function of the output's: its factors for x, y and 1.
using Linear = std::array<double, 3>;

// One axis of a region, fitted into the output.
struct Fitted {
  double shrink;    // pixels of the picture for each of the output
  double middle;    // where the region's middle lies in the output
  int first, last;  // the output's pixels that it covers

  // Rounds as sharp does.
  Fitted(double from, int to, double factor) : shrink(std::min(factor, from)) {
    const double resized = std::max(std::floor(from / shrink + 0.5), 1.0), start = std::floor((to - resized) / 2);
    middle = start + resized / 2;
    first = static_cast<int>(std::max(start, 0.0));
    last = resized < to ? static_cast<int>(start + resized) - 1 : to - 1;
  }
};

// One axis of the picture, and how it is read.
struct Reading {
  Linear at;
  double radius, begin, end, size;

  void flip() {
    at = {-at[0], -at[1], size - at[2]};
    const double flippedBegin = size - end;
    end = size - begin;
    begin = flippedBegin;
  }
  void resize(double to) {
    for (double* each : {&at[0], &at[1], &at[2], &radius, &begin, &end}) *each *= to / size;
    size = to;
  }
  int first() const { return static_cast<int>(std::clamp(std::floor(begin), 0.0, size)); }
  int last() const { return static_cast<int>(std::clamp(std::ceil(end), 0.0, size)) - 1; }
};

}  // namespace

Source rgbSource(std::uint64_t address, unsigned width, unsigned height, unsigned maxValue, bool isPlanar) {
  const int bytes = maxValue > 255 ? 2 : 1, step = isPlanar ? bytes : 3 * bytes, pitch = step * width;
  const std::uint64_t next = isPlanar ? std::uint64_t{height} * pitch : bytes;
  const float scale = 255.0f / maxValue;
  return {{{address, address + next, address + 2 * next},
           {pitch, pitch},
           {step, step},
           0,
           bytes,
           {{scale, 0, 0, 0}, {0, scale, 0, 0}, {0, 0, scale, 0}}},
          width,
          height};
}

Picture place(const Source& source, const Region* part, const Target& target) {
  const unsigned turn = source.orientation;
  const double squareWidth = std::max(std::round(source.width * source.pixelAspect), 1.0);
  const double width = turn >= 5 ? source.height : squareWidth, height = turn >= 5 ? squareWidth : source.height;
  const Region region = part ? *part : Region{0, 0, 0, width, height, 0};

  double shrinkX = region.width / target.width, shrinkY = region.height / target.height;
  if (target.fit == Target::kCover) shrinkX = shrinkY = std::min(shrinkX, shrinkY);
  if (target.fit == Target::kContain) shrinkX = shrinkY = std::max(shrinkX, shrinkY);
  const Fitted x(region.width, target.width, shrinkX), y(region.height, target.height, shrinkY);

  // From the output to the upright picture. A step right or down there is a step along the region's turned sides.
  const double centreX = region.left + region.width / 2, centreY = region.top + region.height / 2;
  const double cos = std::cos(region.angle), sin = std::sin(region.angle);
  auto reading = [&](double right, double down, double centre, double extent, double size) {
    const Linear at{right, down, centre - right * x.middle - down * y.middle};
    const double reach = region.angle == 0 ? extent / 2 : HUGE_VAL;
    return Reading{at, std::hypot(right, down), centre - reach, centre + reach, size};
  };
  Reading columns = reading(cos * x.shrink, -sin * y.shrink, centreX, region.width, width);
  Reading rows = reading(sin * x.shrink, cos * y.shrink, centreY, region.height, height);

  // And from there to the picture as it is stored.
  if (turn >= 5) std::swap(columns, rows);
  if (turn == 2 || turn == 3 || turn == 7 || turn == 8) columns.flip();
  if (turn == 3 || turn == 4 || turn == 6 || turn == 7) rows.flip();
  columns.resize(source.width);

  Picture picture{};
  picture.frame = source.frame;
  for (int axis = 0; axis < 2; axis++) {
    const Reading& of = axis == 0 ? columns : rows;
    const Linear ofCentres{of.at[0], of.at[1], of.at[2] + (of.at[0] + of.at[1] - 1) / 2};
    std::copy(ofCentres.begin(), ofCentres.end(), picture.centre[axis]);
    picture.radius[axis] = std::max(of.radius, 1.0);
  }
  picture.source = {columns.first(), rows.first(), columns.last(), rows.last()};
  picture.output = {x.first, y.first, x.last, y.last};
  const double geometry[] = {
      width, height, 1 / x.shrink, 1 / y.shrink, x.middle - centreX / x.shrink, y.middle - centreY / y.shrink};
  std::copy(std::begin(geometry), std::end(geometry), picture.geometry);
  return picture;
}

}  // namespace pinring::images
