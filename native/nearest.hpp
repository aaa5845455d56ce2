// Finding each thumbnail's nearest others, in a time that grows with their number and not with
// that of their pairs. All of it is integer arithmetic.
#pragma once

#include "bytes.hpp"
#include "cpu.hpp"

namespace recordsmith {

struct Thumbnails {
  const uint8_t* data;
  size_t size;           // the bytes of each
  const int64_t* kinds;  // two of one kind, unless it is 0, are held to `Limits::most_in_a_kind`
};

// How far two thumbnails may differ at any place, and in all.
struct Limits {
  int most, most_in_a_kind, total;
};

// For each of `count` rows, writes the `wanted` nearest of those rows that are within the limits.
// The nearest comes first, and -1 fills up. Among very many that are alike it can miss some.
void find_nearest(Thumbnails thumbnails, const int64_t* rows, size_t count, Limits limits,
                  size_t wanted, int64_t* out, Instructions instructions);

}  // namespace recordsmith
