// One level of an image pyramid, bit for bit as TensorFlow computes it.
#pragma once

#include <cstddef>
#include <cstdint>

namespace recordsmith {

// Scales `pixels` [height, width, channels] by 1/255, resizes them to a square of `size`
// (bilinear, half-pixel centres, no antialiasing) and writes `out` as [channels, x, y].
// Throws std::invalid_argument for an empty picture, or channels other than 1 and 3.
// The compiler must not fuse multiplications with additions: -ffp-contract=off.
void resize_transposed(const uint8_t* pixels, size_t height, size_t width, size_t channels,
                       size_t size, float* out);

}  // namespace recordsmith
