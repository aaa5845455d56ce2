#include "resize.hpp"

#include <algorithm>
#include <cmath>
#include <type_traits>
#include <vector>

namespace recordsmith {
namespace {

// Output rows made together: few enough that the input rows they read stay in the cache while
// the columns go by, and enough that each write to the transposed output fills cache lines.
constexpr size_t kBand = 32;

// For each output position along one axis: its two inputs as byte offsets, and the second's weight.
struct Taps {
  std::vector<size_t> first, second;
  std::vector<float> weight;

  Taps(size_t inputs, size_t outputs, size_t stride)
      : first(outputs), second(outputs), weight(outputs) {
    const float scale = static_cast<float>(inputs) / static_cast<float>(outputs);
    const auto offset = [&](float at) {
      return std::min(static_cast<size_t>(std::max(at, 0.0f)), inputs - 1) * stride;
    };
    for (size_t i = 0; i < outputs; ++i) {
      const float at = (static_cast<float>(i) + 0.5f) * scale - 0.5f;
      first[i] = offset(std::floor(at));
      second[i] = offset(std::ceil(at));
      weight[i] = at - std::floor(at);
    }
  }
};

// A pixel in one word, so that it is fetched once and its channels are worked on as vectors.
// One load takes a byte too many, so it cannot serve at the end of a row.
template <size_t Channels, bool AtEnd>
int32_t packed(const uint8_t* pixel) {
  if constexpr (Channels == 1) return pixel[0];
  if constexpr (AtEnd) return pixel[0] | pixel[1] << 8 | pixel[2] << 16;
  return load<int32_t>(pixel);
}

float sample(int32_t pixel, size_t channel) {
  return static_cast<float>(pixel >> (8 * channel) & 0xff) * (1.0f / 255.0f);
}

float between(float a, float b, float weight) { return a + (b - a) * weight; }

template <size_t Channels>
__attribute__((always_inline)) inline void resize(const uint8_t* pixels, size_t height,
                                                  size_t width, size_t size, float* out) {
  const Taps xs(width, size, Channels), ys(height, size, width * Channels);
  int32_t top_left[kBand], top_right[kBand], bottom_left[kBand], bottom_right[kBand];
  for (size_t start = 0; start < size; start += kBand) {
    const size_t rows = std::min(kBand, size - start);
    const float* down = &ys.weight[start];
    // Reading down the columns hides the rows from the CPU's own prefetcher.
    for (size_t y = start; 4 * size > width && y < start + rows; ++y) {
      for (size_t at = 0; at < width * Channels; at += 64) {
        __builtin_prefetch(pixels + ys.first[y] + at),
            __builtin_prefetch(pixels + ys.second[y] + at);
      }
    }
    for (size_t x = 0; x < size; ++x) {
      const uint8_t *left = pixels + xs.first[x], *right = pixels + xs.second[x];
      const auto fetch = [&](auto at_end) {
        for (size_t y = 0; y < rows; ++y) {
          const size_t top = ys.first[start + y], bottom = ys.second[start + y];
          top_left[y] = packed<Channels, at_end>(left + top);
          top_right[y] = packed<Channels, at_end>(right + top);
          bottom_left[y] = packed<Channels, at_end>(left + bottom);
          bottom_right[y] = packed<Channels, at_end>(right + bottom);
        }
      };
      xs.second[x] == (width - 1) * Channels ? fetch(std::true_type()) : fetch(std::false_type());
      const float across = xs.weight[x];
      for (size_t c = 0; c < Channels; ++c) {
        float* column = out + (c * size + x) * size + start;
        for (size_t y = 0; y < rows; ++y) {
          const float top = between(sample(top_left[y], c), sample(top_right[y], c), across);
          const float bottom =
              between(sample(bottom_left[y], c), sample(bottom_right[y], c), across);
          column[y] = between(top, bottom, down[y]);
        }
      }
    }
  }
}

#if defined(__x86_64__)
RECORDSMITH_AVX2 void resize_avx2(const uint8_t* pixels, size_t height, size_t width,
                                  size_t channels, size_t size, float* out) {
  channels == 1 ? resize<1>(pixels, height, width, size, out)
                : resize<3>(pixels, height, width, size, out);
}
#endif

}  // namespace

void resize_transposed(const uint8_t* pixels, size_t height, size_t width, size_t channels,
                       size_t size, float* out, [[maybe_unused]] Instructions instructions) {
#if defined(__x86_64__)
  if (use_avx2(instructions)) return resize_avx2(pixels, height, width, channels, size, out);
#endif
  (channels == 1 ? resize<1> : resize<3>)(pixels, height, width, size, out);
}

}  // namespace recordsmith
