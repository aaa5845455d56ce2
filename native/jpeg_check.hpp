#pragma once

#include "bytes.hpp"

namespace recordsmith {

// Whether this is an ordinary baseline JPEG with nothing amiss from its first byte to its end
// marker, which libjpeg is therefore sure to decode. False says nothing: ask a decoder.
bool is_flawless_jpeg(View file);

}  // namespace recordsmith
