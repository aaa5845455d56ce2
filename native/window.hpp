// Which part of a picture goes where in the output, as `Geometry` in Python has decided.
#pragma once

#include "resize.hpp"

namespace recordsmith {

struct Window {
  Box box;       // of the picture
  Region place;  // in the output, whose other pixels are black
  bool mirrored;

  bool lies_within(size_t width, size_t height) const {
    return 0 <= box.left && box.left < box.right && box.right <= width && 0 <= box.top &&
           box.top < box.bottom && box.bottom <= height;
  }

  // The window must lie within a picture of this size. `pixels_of` gives any region of it.
  template <class Read>
  void fill(size_t width, size_t height, Read pixels_of, Image out,
            Instructions instructions) const {
    const Resizer resizer(width, height, box, place.width, place.height, mirrored);
    if (place.width != out.width || place.height != out.height) {
      std::memset(out.data, 0, out.height * out.stride);
    }
    resizer.run(pixels_of(resizer.needed()), out.part(place), instructions);
  }
};

}  // namespace recordsmith
