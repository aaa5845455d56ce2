// Blurring and sharpening, by torchvision's rules for 8 bits. `out` has the shape of `image`.
#pragma once

#include "cpu.hpp"
#include "image.hpp"

namespace recordsmith {

// The Gaussian is cut off at an odd width and height, and the picture's edges are reflected.
void blur(ConstImage image, double sigma, size_t width, size_t height, Image out,
          Instructions instructions);

// A factor of 0 smooths, and 1 changes nothing. The outermost pixels stay as they are.
void adjust_sharpness(ConstImage image, float factor, Image out, Instructions instructions);

}  // namespace recordsmith
