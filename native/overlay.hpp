// MultiMNIST's pictures: two shifted digits, merged.
#pragma once

#include "bytes.hpp"
#include "cpu.hpp"

namespace recordsmith {

constexpr size_t kDigitSide = 28, kMaxShift = 8;

// `placements` holds six numbers for each picture: row in `digits`, h and w, for both digits.
Packed overlay_png(const uint8_t* digits, const int64_t* placements, size_t count, bool clipped_sum,
                   Instructions instructions);

// Writes the same pictures as pixels, one after another.
void overlay_pixels(const uint8_t* digits, const int64_t* placements, size_t count,
                    bool clipped_sum, uint8_t* out);

}  // namespace recordsmith
