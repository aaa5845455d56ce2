// Reading a picture file that may be anything. The kernels give up at the first irregularity.
#pragma once

#include "bytes.hpp"

namespace recordsmith {

struct Unusual {};

inline void need(bool condition) {
  if (!condition) throw Unusual();
}

// Removes bytes from the start of `from`, and returns them.
inline View take(View& from, size_t size) {
  need(size <= from.size);
  from = {from.data + size, from.size - size};
  return {from.data - size, size};
}

// Removes a big-endian number.
inline size_t number(View& from, size_t size = 1) {
  const uint8_t* at = take(from, size).data;
  size_t value = 0;
  while (size--) value = value << 8 | *at++;
  return value;
}

}  // namespace recordsmith
