// Converting pixels between two colour spaces that are each three curves and a matrix.
#pragma once

#include "bytes.hpp"

namespace recordsmith {

constexpr unsigned kColourBits = 17;
constexpr uint64_t kCurveSize = uint64_t{1} << kColourBits;

// `shares[channel][level]` is what a sample adds to the linear red, green and blue of the result,
// in three fields of one number. `curve` has a level for every value of a field, so nothing is
// clipped here: branches for that took most of the time.
inline void convert_colours(const uint8_t* __restrict pixels, size_t count,
                            const uint64_t* __restrict shares, const uint8_t* __restrict curve,
                            uint8_t* __restrict out) {
  for (size_t at = 0; at < 3 * count; at += 3) {
    const uint64_t sum =
        shares[pixels[at]] + shares[256 + pixels[at + 1]] + shares[512 + pixels[at + 2]];
    for (size_t c = 0; c < 3; ++c) out[at + c] = curve[(sum >> (c * kColourBits)) % kCurveSize];
  }
}

}  // namespace recordsmith
