// Checking and decoding ordinary baseline JPEGs. Anything else is left to libjpeg.
#pragma once

#include "cpu.hpp"
#include "jpeg_file.hpp"

namespace recordsmith {

// Whether this is an ordinary baseline JPEG with nothing amiss from its first byte to its end
// marker, which libjpeg is therefore sure to decode. False says nothing: ask a decoder.
bool is_flawless_jpeg(View content, Instructions instructions = Instructions::kBest);

// Writes libjpeg's pixels of a region, as grey or RGB, from a file that was just opened. The
// rest of the file is only checked. Unless all of it is flawless, this throws `Unusual`. Of a file
// that is known to be `sound`, what follows the region is not read.
void decode_jpeg(jpeg::File& file, Region region, Image out, Instructions instructions,
                 bool sound = false);

// Checks a file that was just opened, and writes the mean of each block. Each component has a
// plane, with a sample for each block of the whole units. A flaw throws `Unusual`.
void read_block_means(jpeg::File& file, const Image* planes, Instructions instructions);

}  // namespace recordsmith
