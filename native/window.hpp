// Which part of a picture goes where in the output, as Python has decided.
#pragma once

#include <cmath>
#include <optional>

#include "resize.hpp"

namespace recordsmith {

// A pixel's bytes. None stand for zeros.
using Colour = std::vector<uint8_t>;

inline void paint(Image out, const Colour& colour) {
  const size_t size = out.width * out.channels;
  for (size_t i = 0; i < out.channels; ++i) out.data[i] = colour.empty() ? 0 : colour[i];
  for (size_t done = out.channels; done < size; done *= 2)
    std::memcpy(out.data + done, out.data, std::min(done, size - done));
  for (size_t y = 1; y < out.height; ++y) std::memcpy(out.row(y), out.data, size);
}

inline void mirror_row(const uint8_t* __restrict row, size_t width, size_t channels,
                       uint8_t* __restrict out) {
  const uint8_t* last = row + (width - 1) * channels;
  if (channels == 1) {
    for (size_t x = 0; x < width; ++x) out[x] = *(last - x);
    return;
  }
  if (channels > sizeof(uint32_t)) {
    for (size_t at = 0; at < width * channels; at += channels)
      std::memcpy(out + at, last - at, channels);
    return;
  }
  // Between the two ends, a word may reach into the next pixel.
  std::memcpy(out, last, channels);
  for (size_t at = channels; at + channels < width * channels; at += channels)
    store(out + at, load<uint32_t>(last - at));
  std::memcpy(out + (width - 1) * channels, row, channels);
}

struct Window {
  Box box;       // of the picture
  Region place;  // in the output, whose other pixels get the `colour`
  bool mirrored;
  bool upside_down = false;
  Filter filter = Filter::kBicubic;
  std::optional<Region> limits{};  // the filter reads nothing beyond them
  Colour colour{};
  Type type = Type::kUint8;

  bool lies_within(size_t width, size_t height) const {
    const auto [left, top, across, down] = limits.value_or(Region{0, 0, width, height});
    return left <= box.left && box.left < box.right && box.right <= left + across &&
           top <= box.top && box.top < box.bottom && box.bottom <= top + down &&
           left + across <= width && top + down <= height;
  }

  // The window must lie within a picture of this size. `pixels_of` gives any region of it.
  template <class Read>
  void fill(size_t width, size_t height, Read pixels_of, Image out,
            Instructions instructions) const {
    if (place.width != out.width || place.height != out.height) paint(out, colour);
    if (only_copies()) {
      const auto left = static_cast<size_t>(box.left), top = static_cast<size_t>(box.top);
      return copy(pixels_of(Region{left, top, place.width, place.height}), out.part(place));
    }
    const auto [left, top, across, down] = limits.value_or(Region{0, 0, width, height});
    const bool deep = type != Type::kUint8 || out.channels > 4;
    const Resizer resizer(
        {left, left + across, box.left, box.right, place.width, mirrored, filter, deep},
        {top, top + down, box.top, box.bottom, place.height, upside_down, filter, deep});
    const ConstImage pixels = pixels_of(resizer.needed());
    deep ? resizer.run(pixels, type, out.part(place), instructions)
         : resizer.run(pixels, out.part(place), instructions);
  }

 private:
  bool only_copies() const {
    return box.right == box.left + place.width && box.bottom == box.top + place.height &&
           box.left == std::floor(box.left) && box.top == std::floor(box.top);
  }

  void copy(ConstImage pixels, Image out) const {
    for (size_t y = 0; y < out.height; ++y) {
      const uint8_t* row = pixels.row(upside_down ? out.height - 1 - y : y);
      if (mirrored) {
        mirror_row(row, out.width, out.channels, out.row(y));
      } else {
        std::memcpy(out.row(y), row, out.width * out.channels);
      }
    }
  }
};

}  // namespace recordsmith
