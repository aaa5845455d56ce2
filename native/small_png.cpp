// The picture becomes tokens, each a pixel that is not black or a run of up to 256 black ones.
// One Huffman code serves every picture, so a token is one look-up and no step branches on pixels.
// Section numbers are those of RFC 1951.
#include "small_png.hpp"

#include <array>

#include "crc.hpp"

namespace recordsmith {
namespace {

constexpr size_t kRun = 256;  // token kRun + n is a run of n + 1; runs end at multiples of kRun
constexpr size_t kNothing = 2 * kRun, kEndOfBlock = 256, kSymbols = 285;

struct Code {
  uint32_t bits = 0, length = 0;

  constexpr Code then(Code next) const {
    return {bits | next.bits << length, length + next.length};
  }
};

class BitWriter {
 public:
  BitWriter(uint8_t* at, Code pending) : at_(at), bits_(pending.bits), count_(pending.length) {}

  // At most 56 bits between flushes.
  void put(const Code& code) {
    bits_ |= uint64_t{code.bits} << count_;
    count_ += code.length;
  }

  void flush() {
    store(at_, bits_);
    at_ += count_ >> 3;
    bits_ >>= count_ & ~7u;
    count_ &= 7;
  }

  uint8_t* at() const { return at_; }
  Code pending() const { return {static_cast<uint32_t>(bits_), count_}; }

 private:
  uint8_t* at_;
  uint64_t bits_;
  uint32_t count_;
};

// Fitted to MNIST, where half the ink is 252 to 255 and most gaps are 19 to 35 pixels. The lengths
// fill the code space exactly, and long stretches of 9 keep the block's header short.
constexpr uint32_t symbol_length(size_t symbol) {
  if (symbol == 0 || symbol == 253) return 3;
  if (symbol == 252 || symbol == 254) return 4;
  if (symbol == 255 || (symbol >= 269 && symbol <= 272)) return 6;
  return symbol >= 257 && symbol <= 260 ? 8 : 9;
}

// Section 3.2.2, with the bits reversed because deflate sends codes from their top bit.
template <size_t N>
std::array<Code, N> huffman_codes(const std::array<uint32_t, N>& lengths) {
  std::array<Code, N> codes{};
  uint32_t next = 0;
  for (uint32_t length = 1; length <= 15; ++length, next <<= 1) {
    for (size_t symbol = 0; symbol < N; ++symbol) {
      if (lengths[symbol] != length) continue;
      for (uint32_t bit = length; bit--;) codes[symbol] = codes[symbol].then({next >> bit & 1, 1});
      ++next;
    }
  }
  return codes;
}

uint8_t* store_big_endian(uint8_t* to, uint32_t value) {
  return store(to, __builtin_bswap32(value));
}

uint8_t* put_text(uint8_t* to, const char* text, size_t size) {
  return append(to, {reinterpret_cast<const uint8_t*>(text), size});
}

struct Tables {
  static constexpr size_t kLengthOfData = 33;  // where the IDAT chunk starts

  Tables() {
    std::array<uint32_t, kSymbols> lengths;
    for (size_t symbol = 0; symbol < kSymbols; ++symbol) lengths[symbol] = symbol_length(symbol);
    const auto codes = huffman_codes(lengths);
    for (size_t pixel = 0; pixel < kRun; ++pixel) tokens[pixel] = codes[pixel];
    for (uint32_t more = 0; more < kRun; ++more) tokens[kRun + more] = run_code(codes, more);
    end_of_block = codes[kEndOfBlock];
    write_prefix(lengths);
    for (uint32_t mask = 0; mask < 256; ++mask) {
      for (int bit = 7; bit >= 0; --bit) {
        if (mask >> bit & 1) set_bits[mask] = set_bits[mask] << 8 | bit;
      }
    }
  }

  // A black pixel, then a match at distance 1 (section 3.2.5): at most 3 + 9 + 5 + 1 bits.
  static Code run_code(const std::array<Code, kSymbols>& codes, uint32_t more) {
    Code code = codes[0];
    if (more < 3) {
      while (more--) code = code.then(codes[0]);
      return code;
    }
    const uint32_t excess = more - 3, extra = excess < 8 ? 0 : 29 - __builtin_clz(excess);
    code = code.then(codes[257 + 4 * extra + (excess >> extra)]);
    return code.then({excess & ((1u << extra) - 1), extra}).then({0, 1});
  }

  // All that comes before the first token: signature, IHDR, zlib header, code lengths (3.2.7).
  void write_prefix(const std::array<uint32_t, kSymbols>& lengths) {
    uint8_t* to = put_text(prefix, "\x89PNG\r\n\x1a\n\0\0\0\rIHDR", 16);
    to = put_text(store_big_endian(store_big_endian(to, kSide), kSide), "\x08\0\0\0\0", 5);
    to = store_big_endian(to, crc32({prefix + 12, 17}));
    BitWriter writer(put_text(to, "\0\0\0\0IDAT\x78\x01", 10), {});
    const auto put = [&](Code code) { writer.put(code), writer.flush(); };

    constexpr size_t kRepeat = 16;
    constexpr size_t kOrder[] = {16, 17, 18, 0, 8, 7, 9, 6, 10, 5, 11, 4, 12, 3, 13, 2, 14, 1};
    std::array<uint32_t, 19> meta{};
    meta[kRepeat] = 1, meta[9] = meta[6] = 3, meta[8] = meta[4] = meta[3] = meta[1] = 4;
    const auto meta_codes = huffman_codes(meta);
    put({0b101, 3});  // the last block, with codes of its own
    put({kSymbols - 257, 5}), put({1, 5}), put({std::size(kOrder) - 4, 4});
    for (const size_t symbol : kOrder) put({meta[symbol], 3});
    for (size_t at = 0; at < kSymbols;) {
      uint32_t same = 0;
      while (at && same < 6 && at + same < kSymbols && lengths[at + same] == lengths[at - 1])
        ++same;
      put(same >= 3 ? meta_codes[kRepeat].then({same - 3, 2}) : meta_codes[lengths[at]]);
      at += same >= 3 ? same : 1;
    }
    put(meta_codes[1]), put(meta_codes[1]);  // two distances: some decoders want a complete code
    prefix_size = writer.at() - prefix;
    prefix_bits = writer.pending();
  }

  Code tokens[kNothing + 1], end_of_block, prefix_bits;
  uint8_t prefix[128] = {};
  size_t prefix_size;
  uint64_t set_bits[256] = {};  // the places of a mask's set bits, one in each byte
};

struct Tokens {
  uint16_t ids[kPaddedScanlines + 32];
  size_t count = 0;
  uint32_t sum = 0, weighted_sum = 0;  // of the bytes, the second by distance from the end
};

void tokenize(const uint8_t* scanlines, Tokens& tokens) {
  for (size_t i = 0; i < kScanlines; ++i) {
    const uint8_t pixel = scanlines[i];
    if (pixel || i % kRun == 0 || scanlines[i - 1]) {
      tokens.ids[tokens.count++] = pixel ? pixel : kRun;
    } else {
      ++tokens.ids[tokens.count - 1];
    }
    tokens.sum += pixel;
    tokens.weighted_sum += tokens.sum;
  }
}

__attribute__((always_inline)) inline uint8_t* pack(const Tables& tables, Tokens& tokens,
                                                    uint8_t* to) {
  BitWriter writer(to, tables.prefix_bits);
  const size_t count = tokens.count;
  tokens.ids[count] = tokens.ids[count + 1] = kNothing;
  for (size_t i = 0; i < count; i += 3) {
    for (size_t k = 0; k < 3; ++k) writer.put(tables.tokens[tokens.ids[i + k]]);
    writer.flush();
  }
  writer.put(tables.end_of_block);
  writer.flush();
  return writer.at() + (writer.pending().length > 0);
}

#if defined(__x86_64__)
RECORDSMITH_AVX2 uint32_t total(__m256i lanes) {
  __m128i sum = _mm_add_epi32(_mm256_castsi256_si128(lanes), _mm256_extracti128_si256(lanes, 1));
  sum = _mm_hadd_epi32(sum, sum);
  return _mm_cvtsi128_si32(_mm_hadd_epi32(sum, sum));
}

RECORDSMITH_AVX2 uint8_t* deflate_avx2(const Tables& tables, const uint8_t* scanlines,
                                       Tokens& tokens, uint8_t* to) {
  // Gathers the pixel and the place (mod 256) of each byte that starts a token.
  uint8_t pixels[kPaddedScanlines + 32], places[kPaddedScanlines + 32];
  const __m256i zero = _mm256_setzero_si256(), ones = _mm256_set1_epi16(1);
  const __m256i weights =
      _mm256_set_epi8(1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16, 17, 18, 19, 20, 21, 22,
                      23, 24, 25, 26, 27, 28, 29, 30, 31, 32);
  __m256i sums = zero, earlier_sums = zero, weighted = zero;
  size_t count = 0;
  uint32_t carry = 0;
  for (size_t at = 0; at < kPaddedScanlines; at += 32) {
    const __m256i block = _mm256_loadu_si256(reinterpret_cast<const __m256i*>(scanlines + at));
    earlier_sums = _mm256_add_epi32(earlier_sums, sums);
    sums = _mm256_add_epi32(sums, _mm256_sad_epu8(block, zero));
    weighted =
        _mm256_add_epi32(weighted, _mm256_madd_epi16(_mm256_maddubs_epi16(block, weights), ones));
    const uint32_t ink = ~_mm256_movemask_epi8(_mm256_cmpeq_epi8(block, zero));
    uint32_t starts = ink | ink << 1 | carry | (at % kRun == 0);
    carry = ink >> 31;
    if (at + 32 > kScanlines) starts &= (1u << kScanlines % 32) - 1;
    if (!starts) continue;
    uint64_t base = 0x0101010101010101 * (at % kRun);
    for (size_t part = 0; part < 32; part += 8, starts >>= 8, base += 0x0808080808080808) {
      const uint64_t& picks = tables.set_bits[starts & 0xff];
      const __m128i eight =
          _mm_loadl_epi64(reinterpret_cast<const __m128i*>(scanlines + at + part));
      const __m128i order = _mm_loadl_epi64(reinterpret_cast<const __m128i*>(&picks));
      store(places + count, picks + base);
      _mm_storel_epi64(reinterpret_cast<__m128i*>(pixels + count), _mm_shuffle_epi8(eight, order));
      count += __builtin_popcount(starts & 0xff);
    }
  }
  places[count] = kScanlines % kRun;
  // A token reaches to the next one's place: one byte if it is ink, the whole run if it is not.
  for (size_t i = 0; i < count; i += 16) {
    const __m128i pixel = _mm_loadu_si128(reinterpret_cast<const __m128i*>(pixels + i));
    const __m128i place = _mm_loadu_si128(reinterpret_cast<const __m128i*>(places + i));
    const __m128i next = _mm_loadu_si128(reinterpret_cast<const __m128i*>(places + i + 1));
    const __m128i low = pixel | _mm_add_epi8(next, ~place);  // ~place is -place - 1
    const __m128i high = _mm_cmpeq_epi8(pixel, _mm_setzero_si128()) & _mm_set1_epi8(1);
    _mm_storeu_si128(reinterpret_cast<__m128i*>(tokens.ids + i), _mm_unpacklo_epi8(low, high));
    _mm_storeu_si128(reinterpret_cast<__m128i*>(tokens.ids + i + 8), _mm_unpackhi_epi8(low, high));
  }
  tokens.count = count;
  tokens.sum = total(sums);
  tokens.weighted_sum =
      32 * total(earlier_sums) + total(weighted) - (kPaddedScanlines - kScanlines) * tokens.sum;
  return pack(tables, tokens, to);
}
#endif

uint8_t* deflate(const Tables& tables, const uint8_t* scanlines, Tokens& tokens, uint8_t* to,
                 [[maybe_unused]] Instructions instructions) {
#if defined(__x86_64__)
  if (use_avx2(instructions)) return deflate_avx2(tables, scanlines, tokens, to);
#endif
  tokenize(scanlines, tokens);
  return pack(tables, tokens, to);
}

}  // namespace

uint8_t* write_small_png(const uint8_t* scanlines, uint8_t* to, Instructions instructions) {
  static const Tables tables;
  std::memcpy(to, tables.prefix, sizeof tables.prefix);
  Tokens tokens;
  uint8_t* end = deflate(tables, scanlines, tokens, to + tables.prefix_size, instructions);

  constexpr uint32_t kAdlerBase = 65521;
  end = store_big_endian(
      end, (kScanlines + tokens.weighted_sum) % kAdlerBase << 16 | (1 + tokens.sum) % kAdlerBase);
  uint8_t* type = to + Tables::kLengthOfData + 4;
  store_big_endian(type - 4, end - type - 4);
  end = store_big_endian(end, crc32({type, static_cast<size_t>(end - type)}, instructions));
  return put_text(end, "\0\0\0\0IEND\xae\x42\x60\x82", 12);
}

}  // namespace recordsmith
