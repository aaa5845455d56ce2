#include "overlay.hpp"

#include <algorithm>

#include "small_png.hpp"

namespace recordsmith {
namespace {

constexpr size_t kDigitBytes = kDigitSide * kDigitSide;

// A digit in a field of zeros whose rows are as long as the PNG's, so a shift is a mere offset.
class Field {
 public:
  const uint8_t* window(const uint8_t* digits, const int64_t* placement) {
    const uint8_t* digit = digits + placement[0] * kDigitBytes;
    for (size_t row = 0; digit != shown_ && row < kDigitSide; ++row) {
      std::memcpy(bytes_ + kOrigin + row * kStride, digit + row * kDigitSide, kDigitSide);
    }
    shown_ = digit;
    return bytes_ + placement[1] * kStride + placement[2];
  }

 private:
  static constexpr size_t kOrigin = kMaxShift * kStride + kMaxShift + 1;
  uint8_t bytes_[kOrigin + kPaddedScanlines] = {};
  const uint8_t* shown_ = nullptr;
};

__attribute__((always_inline)) inline void merge(const uint8_t* a, const uint8_t* b,
                                                 bool clipped_sum, uint8_t* __restrict to) {
  if (clipped_sum) {
    for (size_t i = 0; i < kPaddedScanlines; ++i) to[i] = a[i] + std::min<uint8_t>(b[i], ~a[i]);
  } else {
    for (size_t i = 0; i < kPaddedScanlines; ++i) to[i] = std::max(a[i], b[i]);
  }
}

#if defined(__x86_64__)
RECORDSMITH_AVX2 void merge_avx2(const uint8_t* a, const uint8_t* b, bool clipped_sum,
                                 uint8_t* __restrict to) {
  merge(a, b, clipped_sum, to);
}
#endif

void prefetch(const uint8_t* digit) {
  for (size_t at = 0; at < kDigitBytes + 64; at += 64) __builtin_prefetch(digit + at);
}

}  // namespace

Packed overlay(const uint8_t* digits, const int64_t* placements, size_t count, bool clipped_sum,
               Instructions instructions) {
  auto* merge_best = merge;
#if defined(__x86_64__)
  if (use_avx2(instructions)) merge_best = merge_avx2;
#endif
  Packed files;
  files.data.reset(new uint8_t[count * kLargestSmallPng]);
  Field base, partner;
  alignas(32) uint8_t scanlines[kPaddedScanlines];
  for (size_t i = 0; i < count; ++i, placements += 6) {
    merge_best(base.window(digits, placements), partner.window(digits, placements + 3), clipped_sum,
               scanlines);
    if (i + 1 < count) {
      if (placements[6] != placements[0]) prefetch(digits + placements[6] * kDigitBytes);
      prefetch(digits + placements[9] * kDigitBytes);
    }
    const size_t start = files.size;
    uint8_t* all = files.data.get();
    files.size = write_small_png(scanlines, all + start, instructions) - all;
    files.spans.add(start, files.size);
  }
  return files;
}

}  // namespace recordsmith
