// Decoding plain PNGs: 8 or 16 bits a sample, not interlaced, not large. Anything else throws
// `Unusual`.
#pragma once

#include "cpu.hpp"
#include "image.hpp"
#include "inflate.hpp"

namespace recordsmith {

// One object can read file after file.
class PngFile {
 public:
  // Checks every chunk. A sample must have so many `bytes`.
  void open(View content, Instructions instructions, size_t bytes = 1);

  // Writes the pixels of a region as they are stored or, with 8 bits, as grey or RGB without alpha.
  // Of a file that is known to be `sound`, the rows below the region are not read.
  void decode(Region region, Image out, Instructions instructions, bool sound = false);

  bool is_grey() const;

  size_t width = 0, height = 0;

 private:
  size_t colour_type_ = 0, bytes_ = 1;
  View stream_;
  uint8_t palette_[768];
  Scratch joined_, rows_;
  Inflater inflater_;
};

}  // namespace recordsmith
