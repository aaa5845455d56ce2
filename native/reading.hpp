// Reading records by number from uncompressed local files. Only the flawless case is handled: on
// any fault the caller gets nothing, and its general code finds and names the cause.
#pragma once

#include <optional>

#include "bytes.hpp"

namespace recordsmith {

// A file of records. Its offsets say where each run of `stride` records starts.
struct RecordSource {
  const char* path;
  uint64_t inode, modified_ns;
  int64_t size, records;
  const char* offsets_path;  // laid out as _dataset/offsets.py says; or null, and then:
  int64_t stride;
  const uint8_t* offsets;  // an int64 for each run
};

// Some neighbouring records of one file, and the place of the first in the result.
struct Stretch {
  const RecordSource* source;
  int64_t row, count;
  size_t place;
};

// A read is slow if it takes longer than `seconds`, and its bytes' time at `bytes_a_second`.
struct Patience {
  double seconds, bytes_a_second;
  int most_in_a_row, slow_in_a_row;
};

// The checked payloads of `count` records, whose places the stretches cover. Gives nothing also
// if patience ends with most of the reads still to do, since those are then better made in
// parallel. At most one file is open at a time, and threads may share the sources.
std::optional<Packed> read_records(std::vector<Stretch> stretches, size_t count,
                                   Patience& patience);

}  // namespace recordsmith
