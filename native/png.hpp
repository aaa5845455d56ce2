// Decoding plain PNGs: 8 bits a sample, not interlaced, not large. Anything else throws `Unusual`.
#pragma once

#include "cpu.hpp"
#include "image.hpp"
#include "inflate.hpp"

namespace recordsmith {

// One object can read file after file.
class PngFile {
 public:
  // Checks every chunk.
  void open(View content, Instructions instructions);

  // Writes the pixels of a region as grey or RGB, without alpha.
  void decode(Region region, Image out, Instructions instructions);

  bool is_grey() const;

  size_t width = 0, height = 0;

 private:
  size_t colour_type_ = 0;
  View stream_;
  uint8_t palette_[768];
  Scratch joined_, rows_;
  Inflater inflater_;
};

}  // namespace recordsmith
