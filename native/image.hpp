// Pixels in memory, and rectangles of them.
#pragma once

#include "bytes.hpp"

namespace recordsmith {

struct Region {
  size_t left, top, width, height;
};

// Rows of interleaved 8-bit samples, each `stride` bytes after the last. It owns no memory.
template <class Sample>
struct ImageOf {
  Sample* data;
  size_t width, height, channels, stride;

  Sample* row(size_t y) const { return data + y * stride; }

  ImageOf part(Region region) const {
    return {row(region.top) + region.left * channels, region.width, region.height, channels,
            stride};
  }

  operator ImageOf<const uint8_t>() const { return {data, width, height, channels, stride}; }
};

using Image = ImageOf<uint8_t>;
using ConstImage = ImageOf<const uint8_t>;

// Memory that is used again for one picture after another. Its content is undefined.
class Scratch {
 public:
  uint8_t* bytes(size_t size) {
    if (size > size_) data_.reset(), data_.reset(new uint8_t[size]), size_ = size;
    return data_.get();
  }

  Image image(size_t width, size_t height, size_t channels) {
    return {bytes(width * height * channels), width, height, channels, width * channels};
  }

 private:
  std::unique_ptr<uint8_t[]> data_;
  size_t size_ = 0;
};

}  // namespace recordsmith
