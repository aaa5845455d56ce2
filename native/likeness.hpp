// Thumbnails of pictures, and how they differ. All of it is integer arithmetic.
#pragma once

#include "jpeg.hpp"
#include "png.hpp"

namespace recordsmith {

// A picture's size, and the pixels that each of its samples stands for. The last may have fewer.
struct Extent {
  size_t width, height, across, down;
};

// Shrinks grey or RGB samples with a tent filter, to Y, Cb and Cr.
void shrink(ConstImage samples, Extent extent, Image out, Instructions instructions);

// Counts a picture's colours, up to kManyColours.
constexpr size_t kManyColours = 33;
size_t count_colours(ConstImage pixels);

struct Difference {
  int luma, chroma;  // the largest at any place, less what an edge there excuses
  int contrast;      // the widest range of a channel, in the picture where that is smaller
};

// Compares two results of `shrink`, on a grid of this size. An edge in both excuses so many
// sixteenths of its height.
Difference difference(ConstImage one, ConstImage other, size_t width, size_t height,
                      int sixteenths);

// Makes the thumbnails of ordinary JPEGs and PNGs, while it checks them from end to end.
class Thumbnailer {
 public:
  explicit Thumbnailer(Instructions instructions) : instructions_(instructions) {}

  // Returns the number of colours. Zero says nothing about the file, and leaves anything in `out`.
  size_t run(View file, Image out);

 private:
  size_t from_means(Image out);
  size_t from_pixels(ConstImage pixels, Image out) const;

  Instructions instructions_;
  jpeg::File jpeg_;
  PngFile png_;
  Scratch pixels_;
};

}  // namespace recordsmith
