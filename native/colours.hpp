// Converting pixels between two colour spaces that are each three curves and a matrix.
#pragma once

#include <algorithm>

#include "bytes.hpp"

namespace recordsmith {

// `shares[channel][level]` is what a sample adds to the linear red, green and blue of the result.
// `curve` gives the level for a sum, which is clipped to its `last`.
inline void convert_colours(const uint8_t* __restrict pixels, size_t count,
                            const int32_t* __restrict shares, const uint8_t* __restrict curve,
                            int64_t last, uint8_t* __restrict out) {
  for (size_t at = 0; at < 3 * count; at += 3) {
    const int32_t* red = shares + 3 * pixels[at];
    const int32_t* green = shares + 3 * (256 + pixels[at + 1]);
    const int32_t* blue = shares + 3 * (512 + pixels[at + 2]);
    for (size_t c = 0; c < 3; ++c) {
      out[at + c] = curve[std::clamp<int64_t>(int64_t{red[c]} + green[c] + blue[c], 0, last)];
    }
  }
}

}  // namespace recordsmith
