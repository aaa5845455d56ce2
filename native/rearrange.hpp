// Pixels in the type and the order of axes that a model takes.
#pragma once

#include "bytes.hpp"

namespace recordsmith {

template <size_t kChannels, class T, class Convert>
void rearrange(const uint8_t* __restrict pixels, size_t area, bool planar, T* __restrict out,
               Convert convert) {
  if (planar) {
    for (size_t c = 0; c < kChannels; ++c) {
      for (size_t i = 0; i < area; ++i) out[c * area + i] = convert(pixels[i * kChannels + c], c);
    }
    return;
  }
  for (size_t i = 0; i < area * kChannels; i += kChannels) {
    for (size_t c = 0; c < kChannels; ++c) out[i + c] = convert(pixels[i + c], c);
  }
}

// Writes `convert(sample, channel)` for one picture, with its 1 or 3 channels first if `planar`.
template <class T, class Convert>
void rearrange(const uint8_t* pixels, size_t area, size_t channels, bool planar, T* out,
               Convert convert) {
  channels == 1 ? rearrange<1>(pixels, area, planar, out, convert)
                : rearrange<3>(pixels, area, planar, out, convert);
}

}  // namespace recordsmith
