// Runs lib/media/resize.cu, which makes a model's input from decoded pictures of any origin.
#pragma once

#include "core/kernel.h"
#include "media/placement.h"
#include "media/scratch.h"

namespace pinring::images {

// Where a batch's images go. Each has an entry for every Picture's index.
struct Results {
  Place pixels, ok, reasons, geometry;
};

struct Resizer {
  static constexpr std::size_t kMaxPictures = 4096, kTableBytes = kMaxPictures * sizeof(Picture);

  std::shared_ptr<Kernel> kernel;
  Target target;

  std::size_t imageBytes() const { return std::size_t{3} * target.width * target.height * target.elementBytes; }
  // Queues the kernel on the scratch's stream. The scratch's first kTableBytes are for its own use.
  void launch(Scratch&, const std::vector<Picture>&, const Results&) const;
};

}  // namespace pinring::images
