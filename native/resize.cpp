// First down, into 16-bit rows that keep fractions and overshoot, and then across. So only the
// result is rounded to whole levels, and only the result is clipped.
#include "resize.hpp"

#include <algorithm>
#include <cmath>

namespace recordsmith {
namespace {

constexpr int kFraction = 6;  // bits of a level that the 16-bit rows keep
// A 16-bit sample stays under 1.3 * 2^14, and the weights' magnitudes add up to under 1.5, so sums
// fit in 32 bits at this precision.
constexpr int kMostPrecision = 16;
// Over thousands of taps each weight would be only a few units, and their rounding could beat with
// fine stripes. At this precision sums of 8-bit samples fit in 32 bits, but those across need 64.
constexpr int kLongPrecision = 22;
constexpr double kLongStretch = 2048;
constexpr size_t kRows = 4;   // resized across together, which shares the loads of the weights
constexpr size_t kSpare = 8;  // samples that a vector may read or write past a row's end

// Keys's cubic.
double cubic(double x, double a) {
  if (x < 1) return ((a + 2) * x - (a + 3)) * x * x + 1;
  return x < 2 ? ((a * x - 5 * a) * x + 8 * a) * x - 4 * a : 0;
}

// The cubics are those of Pillow, and of PyTorch without antialiasing.
double weight_at(double distance, Filter filter) {
  if (filter == Filter::kBicubic) return cubic(distance, -0.5);
  if (filter == Filter::kSharpBicubic) return cubic(distance, -0.75);
  return filter == Filter::kNearest ? 1 : std::max(1 - distance, 0.0);
}

// The rows of the source that one output row is made from.
struct Blend {
  const uint8_t* first;
  size_t stride, count;
  const int16_t* weights;
  int shift;
};

// kRows rows, each `stride` elements after the last.
template <class T>
struct Band {
  T* data;
  size_t stride;
};

void down_portable(const Blend& blend, size_t size, int16_t* out) {
  constexpr size_t kStep = 256;
  for (size_t at = 0; at < size; at += kStep) {
    const size_t step = std::min(kStep, size - at);
    int32_t sums[kStep];
    std::fill_n(sums, step, 1 << (blend.shift - 1));
    for (size_t k = 0; k < blend.count; ++k) {
      const uint8_t* row = blend.first + k * blend.stride + at;
      for (size_t i = 0; i < step; ++i) sums[i] += row[i] * blend.weights[k];
    }
    for (size_t i = 0; i < step; ++i) out[at + i] = static_cast<int16_t>(sums[i] >> blend.shift);
  }
}

template <class Sum>
void across_portable(const Taps& taps, size_t channels, Band<int16_t> in, Band<uint8_t> out) {
  const int shift = taps.precision + kFraction;
  for (size_t y = 0; y < kRows; ++y) {
    for (size_t x = 0; x < taps.firsts.size(); ++x) {
      const int16_t* samples = in.data + y * in.stride + taps.firsts[x] * channels;
      const int16_t* weights = &taps.weights[x * taps.widest];
      for (size_t c = 0; c < channels; ++c) {
        Sum sum = 1 << (shift - 1);
        for (size_t k = 0; k < taps.counts[x]; ++k) sum += samples[k * channels + c] * weights[k];
        out.data[y * out.stride + x * channels + c] = std::clamp<Sum>(sum >> shift, 0, 255);
      }
    }
  }
}

#if defined(RECORDSMITH_X86)
RECORDSMITH_AVX2 __m256i pair_of(const int16_t* weights) {
  return _mm256_set1_epi32(load<int32_t>(reinterpret_cast<const uint8_t*>(weights)));
}

RECORDSMITH_AVX2 __m256i widened(const uint8_t* samples) {
  return _mm256_cvtepu8_epi16(_mm_loadu_si128(reinterpret_cast<const __m128i*>(samples)));
}

RECORDSMITH_AVX2 void down_vector(const Blend blend, size_t size, int16_t* out) {
  if (size < 16) return down_portable(blend, size, out);
  const __m256i shift = _mm256_set1_epi32(blend.shift);
  const __m256i half = _mm256_set1_epi32(1 << (blend.shift - 1));
  for (size_t next = 0; next < size; next += 16) {
    const size_t at = std::min(next, size - 16);  // the last step overlaps the one before
    const uint8_t* row = blend.first + at;
    __m256i low = half, high = half;
    for (size_t k = 0; k < blend.count; k += 2) {
      // An odd last row is paired with itself, at a weight of zero.
      const __m256i a = widened(row + k * blend.stride);
      const __m256i b = widened(row + std::min(k + 1, blend.count - 1) * blend.stride);
      const __m256i weights = pair_of(blend.weights + k);
      low = _mm256_add_epi32(low, _mm256_madd_epi16(_mm256_unpacklo_epi16(a, b), weights));
      high = _mm256_add_epi32(high, _mm256_madd_epi16(_mm256_unpackhi_epi16(a, b), weights));
    }
    _mm256_storeu_si256(
        reinterpret_cast<__m256i*>(out + at),
        _mm256_packs_epi32(_mm256_srav_epi32(low, shift), _mm256_srav_epi32(high, shift)));
  }
}

RECORDSMITH_AVX2 void across_vector(const Taps& taps, size_t channels, Band<int16_t> in,
                                    Band<uint8_t> out) {
  // This puts each sample beside the same channel of the next pixel.
  const __m256i order = _mm256_add_epi8(
      _mm256_set1_epi32(0x02020000 * static_cast<int>(channels)),
      _mm256_broadcastsi128_si256(_mm_set_epi32(0x07060706, 0x05040504, 0x03020302, 0x01000100)));
  const __m256i shift = _mm256_set1_epi32(taps.precision + kFraction);
  const __m256i half = _mm256_set1_epi32(1 << (taps.precision + kFraction - 1));
  const int16_t* weights = taps.weights.data();
  const size_t widest = taps.widest;
  uint8_t* to = out.data;
  for (const size_t first : taps.firsts) {
    const int16_t* samples = in.data + first * channels;
    __m256i sums[2] = {half, half};  // each holds two rows
    for (size_t k = 0; k < widest; k += 2, samples += 2 * channels, weights += 2) {
      for (size_t i = 0; i < 2; ++i) {
        const __m256i two =
            _mm256_loadu2_m128i(reinterpret_cast<const __m128i*>(samples + (i + 2) * in.stride),
                                reinterpret_cast<const __m128i*>(samples + i * in.stride));
        sums[i] = _mm256_add_epi32(
            sums[i], _mm256_madd_epi16(_mm256_shuffle_epi8(two, order), pair_of(weights)));
      }
    }
    const __m256i words =
        _mm256_packs_epi32(_mm256_srav_epi32(sums[0], shift), _mm256_srav_epi32(sums[1], shift));
    const __m256i bytes = _mm256_packus_epi16(words, words);
    const uint64_t upper = _mm256_extract_epi64(bytes, 0), lower = _mm256_extract_epi64(bytes, 2);
    store<uint32_t>(to, upper), store<uint32_t>(to + out.stride, upper >> 32);
    store<uint32_t>(to + 2 * out.stride, lower), store<uint32_t>(to + 3 * out.stride, lower >> 32);
    to += channels;
  }
}

#elif defined(RECORDSMITH_ARM)
void down_vector(const Blend blend, size_t size, int16_t* out) {
  if (size < 16) return down_portable(blend, size, out);
  const int32x4_t shift = vdupq_n_s32(-blend.shift);
  for (size_t next = 0; next < size; next += 16) {
    const size_t at = std::min(next, size - 16);  // the last step overlaps the one before
    int32x4_t sums[4] = {};
    for (size_t k = 0; k < blend.count; ++k) {
      const uint8x16_t row = vld1q_u8(blend.first + k * blend.stride + at);
      const int16x8_t low = vreinterpretq_s16_u16(vmovl_u8(vget_low_u8(row)));
      const int16x8_t high = vreinterpretq_s16_u16(vmovl_high_u8(row));
      sums[0] = vmlal_n_s16(sums[0], vget_low_s16(low), blend.weights[k]);
      sums[1] = vmlal_high_n_s16(sums[1], low, blend.weights[k]);
      sums[2] = vmlal_n_s16(sums[2], vget_low_s16(high), blend.weights[k]);
      sums[3] = vmlal_high_n_s16(sums[3], high, blend.weights[k]);
    }
    for (size_t i = 0; i < 4; ++i)
      vst1_s16(out + at + 4 * i, vmovn_s32(vrshlq_s32(sums[i], shift)));
  }
}

void across_vector(const Taps& taps, size_t channels, Band<int16_t> in, Band<uint8_t> out) {
  const int32x4_t shift = vdupq_n_s32(-taps.precision - kFraction);
  const int16_t* weights = taps.weights.data();
  uint8_t* to = out.data;
  for (const size_t first : taps.firsts) {
    const int16_t* samples = in.data + first * channels;
    int32x4_t sums[kRows] = {};
    for (size_t k = 0; k < taps.widest; ++k, samples += channels, ++weights) {
      for (size_t y = 0; y < kRows; ++y) {
        sums[y] = vmlal_n_s16(sums[y], vld1_s16(samples + y * in.stride), *weights);
      }
    }
    for (size_t y = 0; y < kRows; y += 2) {
      const int16x8_t words =
          vmovn_high_s32(vmovn_s32(vrshlq_s32(sums[y], shift)), vrshlq_s32(sums[y + 1], shift));
      const uint32x2_t pixels = vreinterpret_u32_u8(vqmovun_s16(words));
      store(to + y * out.stride, vget_lane_u32(pixels, 0));
      store(to + (y + 1) * out.stride, vget_lane_u32(pixels, 1));
    }
    to += channels;
  }
}
#endif

// A weight of zero is passed over, so that "no data" counts only along an axis that is scaled.
template <class T>
void resize_samples(const Taps& across, const Taps& down, ConstImage pixels, Image out) {
  const size_t bands = pixels.channels / sizeof(T), size = pixels.width * bands;
  const Real<T> no_data = no_data_in<T>(pixels);
  std::vector<Real<T>> blended(size);
  Real<T>* __restrict const tall = blended.data();
  for (size_t y = 0; y < out.height; ++y) {
    std::fill_n(tall, size, 0);
    for (size_t k = 0; k < down.counts[y]; ++k) {
      const auto share = static_cast<Real<T>>(down.shares[y * down.widest + k]);
      const uint8_t* row = pixels.row(down.firsts[y] + k);
      if (share == 0) continue;
      for (size_t i = 0; i < size; ++i)
        tall[i] += blendable(load<T>(row + i * sizeof(T)), no_data) * share;
    }
    uint8_t* to = out.row(y);
    for (size_t x = 0; x < out.width; ++x) {
      const double* shares = &across.shares[x * across.widest];
      for (size_t band = 0; band < bands; ++band) {
        const Real<T>* from = tall + across.firsts[x] * bands + band;
        double sum = 0;
        for (size_t k = 0; k < across.counts[x]; ++k) {
          if (shares[k] != 0) sum += from[k * bands] * shares[k];
        }
        if (std::is_signed_v<T> && std::isnan(sum)) {
          sum =
              load<T>(pixels.row(down.nearest[y]) + (across.nearest[x] * bands + band) * sizeof(T));
        }
        to = store(to, nearest_sample<T>(sum));
      }
    }
  }
}

}  // namespace

void Resizer::run(ConstImage pixels, Type type, Image out, Instructions instructions) const {
  with_type(type, [&](auto zero) {
    using T = decltype(zero);
    vectorized(instructions, [&] { resize_samples<T>(across_, down_, pixels, out); });
  });
}

Taps::Taps(size_t low, size_t high, double start, double stop, size_t outputs, bool reversed,
           Filter filter, bool with_shares)
    : firsts(outputs), counts(outputs) {
  const bool smooth = filter == Filter::kBicubic || filter == Filter::kBilinear;
  const bool wide = filter == Filter::kBicubic || filter == Filter::kSharpBicubic;
  const double step = (stop - start) / outputs, stretch = smooth ? std::max(step, 1.0) : 1;
  const double reach = wide ? 2 * stretch : stretch;
  const auto centre = [&](size_t i) {
    return start + ((reversed ? outputs - 1 - i : i) + 0.5) * step;
  };
  const auto edge = [&](double at) {
    return static_cast<size_t>(std::clamp<double>(at + 0.5, low, high));
  };
  // A centre on the edge between two pixels takes the second, however `step` was rounded.
  const auto under = [&](size_t i) { return static_cast<size_t>(centre(i) + 1e-8); };
  size_t end = 0;
  for (size_t i = 0; i < outputs; ++i) {
    size_t first = edge(centre(i) - reach), past = edge(centre(i) + reach);
    if (filter == Filter::kNearest) {
      first = std::clamp(under(i), low, high - 1), past = first + 1;
    }
    firsts[i] = first, counts[i] = past - first;
    origin = std::min(origin, first), end = std::max(end, past);
    widest = std::max(widest, (past - first + 1) / 2 * 2);
  }
  span = end - origin;
  // Even at an edge, where part of the filter is cut off, no weight reaches 2 / stretch.
  precision = stretch >= 4   ? kMostPrecision
              : stretch >= 2 ? kMostPrecision - 1
                             : kMostPrecision - 2;
  if (stretch >= kLongStretch) precision = kLongPrecision;

  weights.resize(outputs * widest), shares.resize(with_shares ? weights.size() : 0);
  std::vector<double> running(widest);
  for (size_t i = 0; i < outputs; ++i) {
    const double offset = firsts[i] + 0.5 - centre(i), shrink = 1 / stretch;
    // PyTorch's sharp cubic repeats the outermost pixels. The other filters are cut off there.
    const auto beyond = [&](double distance) {
      if (filter != Filter::kSharpBicubic) return 0.0;
      return weight_at(distance, filter) + weight_at(distance + 1, filter);
    };
    double total = beyond(std::abs(1 - offset));
    for (size_t k = 0; k < counts[i]; ++k)
      running[k] = total += weight_at(std::abs((offset + k) * shrink), filter);
    running[counts[i] - 1] = total += beyond(std::abs(offset + counts[i]));
    // The running sum is rounded, not each weight, so that errors do not add up.
    const double unit = (1 << precision) / total;
    constexpr int32_t kBias = 1 << 20;  // makes the number positive, so that a cast rounds down
    for (int32_t k = 0, before = kBias, count = counts[i]; k < count; ++k) {
      const auto rounded = static_cast<int32_t>(running[k] * unit + (kBias + 0.5));
      weights[i * widest + k] = static_cast<int16_t>(rounded - before);
      before = rounded;
    }
    for (size_t k = 0; with_shares && k < counts[i]; ++k)
      shares[i * widest + k] = (running[k] - (k ? running[k - 1] : 0)) / total;
    if (with_shares) nearest.push_back(std::clamp(under(i), origin, end - 1) - origin);
    firsts[i] -= origin;
  }
}

void Resizer::run(ConstImage pixels, Image out, [[maybe_unused]] Instructions instructions) const {
  bool vectors = false;
#if defined(RECORDSMITH_X86)
  vectors = use_avx2(instructions);
#elif defined(RECORDSMITH_ARM)
  vectors = instructions == Instructions::kBest;
#else
  const auto down_vector = down_portable;
  const auto across_vector = across_portable<int32_t>;
#endif
  auto across = vectors ? across_vector : across_portable<int32_t>;
  if (across_.precision == kLongPrecision) across = across_portable<int64_t>;
  const size_t channels = pixels.channels, size = pixels.width * channels;
  const size_t tall_stride = size + across_.widest * channels + kSpare;
  const size_t done_stride = out.width * channels + kSpare;
  std::vector<int16_t> tall(kRows * tall_stride);
  std::vector<uint8_t> done(kRows * done_stride);
  for (size_t top = 0; top < out.height; top += kRows) {
    const size_t rows = std::min(kRows, out.height - top);
    for (size_t y = top; y < top + rows; ++y) {
      const Blend blend{pixels.row(down_.firsts[y]), pixels.stride, down_.counts[y],
                        &down_.weights[y * down_.widest], down_.precision - kFraction};
      int16_t* row = &tall[(y - top) * tall_stride];
      vectors ? down_vector(blend, size, row) : down_portable(blend, size, row);
    }
    across(across_, channels, {tall.data(), tall_stride}, {done.data(), done_stride});
    for (size_t y = 0; y < rows; ++y) {
      std::memcpy(out.row(top + y), &done[y * done_stride], out.width * channels);
    }
  }
}

}  // namespace recordsmith
