#include "warp.hpp"

#include <cmath>
#include <type_traits>

namespace recordsmith {
namespace {

constexpr int kFraction = 24;  // bits of a place

// The bounds keep a place within 63 bits along any row, and lie far outside any picture.
int64_t fixed(double value, double most) {
  return std::llround(std::clamp(value, -most, most) * (1 << kFraction));
}

// Calls `take(x, y, to)` for each pixel of `out`, with its centre's place in the picture.
template <class Channels, class Take>
void trace(const Matrix& m, double shift, Image out, Channels channels, Take take) {
  const int64_t across = fixed(m[0], 1 << 16), down = fixed(m[3], 1 << 16);
  for (size_t row = 0; row < out.height; ++row) {
    int64_t x = fixed(m[0] * 0.5 + m[1] * (row + 0.5) + m[2] + shift, 0x1p36);
    int64_t y = fixed(m[3] * 0.5 + m[4] * (row + 0.5) + m[5] + shift, 0x1p36);
    for (uint8_t *to = out.row(row), *end = to + out.width * channels; to < end; to += channels) {
      take(x, y, to);
      x += across, y += down;
    }
  }
}

// Makes the usual numbers of channels constants.
template <class Work>
void with_channels(size_t channels, Work work) {
  if (channels == 1) return work(std::integral_constant<size_t, 1>());
  if (channels == 3) return work(std::integral_constant<size_t, 3>());
  work(channels);
}

}  // namespace

void warp_nearest(ConstImage image, const Matrix& matrix, const uint8_t* fill, Image out) {
  with_channels(image.channels, [=](auto channels) {
    trace(matrix, 0, out, channels, [=](int64_t x, int64_t y, uint8_t* to) {
      const uint64_t column = x >> kFraction, row = y >> kFraction;
      const bool within = column < image.width && row < image.height;
      std::memcpy(to, within ? image.row(row) + column * channels : fill, channels);
    });
  });
}

void warp_bilinear(ConstImage image, const Matrix& matrix, const uint8_t* fill, Image out) {
  with_channels(image.channels, [=](auto channels) {
    // A pixel's channels are blended at once, in fields of 21 bits.
    constexpr uint64_t kFields = 1 | 1ull << 21 | 1ull << 42;
    const auto spread = [=](uint64_t column, uint64_t row) {
      const bool within = column < image.width && row < image.height;
      const uint8_t* pixel = within ? image.row(row) + column * channels : fill;
      return channels == 3 ? pixel[0] | uint64_t{pixel[1]} << 21 | uint64_t{pixel[2]} << 42
                           : pixel[0];
    };
    // The shift also rounds the shares, which have 8 bits.
    trace(matrix, -0.5 + 0x1p-9, out, channels, [=](int64_t x, int64_t y, uint8_t* to) {
      const uint64_t column = x >> kFraction, row = y >> kFraction;
      const uint64_t right = x >> (kFraction - 8) & 255, lower = y >> (kFraction - 8) & 255;
      const auto line = [&](uint64_t at) {
        const uint64_t sum = spread(column, at) * (256 - right) + spread(column + 1, at) * right;
        return sum >> 3 & 0x1fff * kFields;
      };
      const uint64_t sum = line(row) * (256 - lower) + line(row + 1) * lower + (kFields << 12);
      for (size_t c = 0; c < channels; ++c) to[c] = static_cast<uint8_t>(sum >> (13 + 21 * c));
    });
  });
}

void warp_bilinear(ConstImage image, Type type, const Matrix& matrix, const uint8_t* fill,
                   Image out) {
  with_type(type, [&](auto zero) {
    using T = decltype(zero);
    const Real<T> no_data = no_data_in<T>(image);
    trace(matrix, -0.5, out, image.channels, [&](int64_t x, int64_t y, uint8_t* to) {
      constexpr int64_t kOne = 1 << kFraction;
      const double right = (x & (kOne - 1)) / double{kOne}, lower = (y & (kOne - 1)) / double{kOne};
      const uint8_t* pixels[4];
      double shares[4];
      for (size_t i = 0; i < 4; ++i) {
        const uint64_t column = (x >> kFraction) + i % 2, row = (y >> kFraction) + i / 2;
        const bool within = column < image.width && row < image.height;
        pixels[i] = within ? image.row(row) + column * image.channels : fill;
        shares[i] = (i % 2 ? right : 1 - right) * (i / 2 ? lower : 1 - lower);
      }
      for (size_t at = 0; at < image.channels; at += sizeof(T)) {
        double sum = 0;
        for (size_t i = 0; i < 4; ++i) {
          if (shares[i] != 0) sum += blendable(load<T>(pixels[i] + at), no_data) * shares[i];
        }
        if (std::is_signed_v<T> && std::isnan(sum)) {
          sum = load<T>(pixels[(right >= 0.5) + 2 * (lower >= 0.5)] + at);
        }
        store(to + at, nearest_sample<T>(sum));
      }
    });
  });
}

void crop_beyond_edges(ConstImage image, int64_t left, int64_t top, Edge edge, Image out) {
  std::vector<size_t> columns(out.width);
  for (size_t x = 0; x < out.width; ++x)
    columns[x] = inside(left + static_cast<int64_t>(x), image.width, edge) * image.channels;
  with_channels(image.channels, [&](auto channels) {
    for (size_t y = 0; y < out.height; ++y) {
      const uint8_t* row = image.row(inside(top + static_cast<int64_t>(y), image.height, edge));
      uint8_t* to = out.row(y);
      for (const size_t column : columns) std::memcpy(to, row + column, channels), to += channels;
    }
  });
}

void transpose(ConstImage image, Image out) {
  warp_nearest(image, {0, 1, 0, 1, 0, 0}, image.data, out);
}

}  // namespace recordsmith
