// Every builtin and attribute that the kernels use, in the spellings of GCC, Clang and MSVC.
// Outside this header the kernels are standard C++17, with intrinsics and `__restrict`.
#pragma once

#include <cstdint>

#if defined(__x86_64__) || (defined(_M_X64) && !defined(_M_ARM64EC))
#define RECORDSMITH_X86
#include <immintrin.h>
#elif defined(__aarch64__) || defined(_M_ARM64)
#define RECORDSMITH_ARM
#include <arm_neon.h>
#endif

// A MinGW build can define this too, which is how MSVC's spellings are tested.
#if defined(_MSC_VER) && !defined(__clang__)
#define RECORDSMITH_MSVC_BUILTINS
#endif

#if defined(RECORDSMITH_MSVC_BUILTINS)
#include <intrin.h>
#include <stdlib.h>
#elif defined(RECORDSMITH_ARM) && defined(__linux__)
#include <asm/hwcap.h>
#include <sys/auxv.h>
#endif

#if defined(__GNUC__) || defined(__clang__)
static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "only little-endian CPUs are supported");
#define RECORDSMITH_TARGET(features) __attribute__((target(features)))
#define RECORDSMITH_FLATTEN __attribute__((flatten))
#define RECORDSMITH_INLINE __attribute__((always_inline)) inline
#define RECORDSMITH_NOINLINE __attribute__((noinline))
#define RECORDSMITH_RARELY(condition) __builtin_expect(condition, 0)
#else
#define RECORDSMITH_TARGET(features)  // MSVC allows any intrinsic in any function.
#define RECORDSMITH_FLATTEN
#define RECORDSMITH_INLINE __forceinline
#define RECORDSMITH_NOINLINE __declspec(noinline)
#define RECORDSMITH_RARELY(condition) (condition)
#endif

// GCC would unroll a short loop completely, and then fail to vectorise it.
#if defined(__GNUC__) && !defined(__clang__)
#define RECORDSMITH_KEEP_LOOP _Pragma("GCC unroll 1")
#else
#define RECORDSMITH_KEEP_LOOP
#endif

// The member of `struct stat` that has the time of the last change.
#if defined(__APPLE__)
#define RECORDSMITH_MODIFIED st_mtimespec
#else
#define RECORDSMITH_MODIFIED st_mtim
#endif

namespace recordsmith {

// `highest_bit` and `lowest_bit` give a place from 0 to 63, and need a value that is not zero.
// `high_product` is the upper half of a 128-bit product.
#if defined(RECORDSMITH_MSVC_BUILTINS)
inline int highest_bit(uint64_t value) {
  unsigned long place;
  _BitScanReverse64(&place, value);
  return static_cast<int>(place);
}
inline int lowest_bit(uint64_t value) {
  unsigned long place;
  _BitScanForward64(&place, value);
  return static_cast<int>(place);
}
inline uint32_t swap_bytes32(uint32_t value) { return _byteswap_ulong(value); }
inline uint64_t swap_bytes64(uint64_t value) { return _byteswap_uint64(value); }

#if defined(RECORDSMITH_X86)
inline void prefetch(const void* at) { _mm_prefetch(static_cast<const char*>(at), _MM_HINT_T0); }
inline uint64_t high_product(uint64_t a, uint64_t b) {
  unsigned long long high;
  _umul128(a, b, &high);
  return high;
}

// The bits are those of Intel's manual, volume 2, under CPUID.
inline bool cpuid_has(int leaf, int in_register, unsigned bits) {
  int registers[4];
  __cpuidex(registers, 0, 0);
  if (registers[0] < leaf) return false;
  __cpuidex(registers, leaf, 0);
  return (registers[in_register] & bits) == bits;
}
RECORDSMITH_TARGET("xsave") inline bool system_saves_vectors() { return (_xgetbv(0) & 6) == 6; }

// CPUID is slow, above all in a virtual machine, so each answer is kept.
inline bool has_avx2() {
  constexpr unsigned kPclmul = 1 << 1, kXgetbv = 1 << 27, kAvx2 = 1 << 5, kBmi2 = 1 << 8;
  static const bool has = cpuid_has(1, 2, kPclmul | kXgetbv) && system_saves_vectors() &&
                          cpuid_has(7, 1, kAvx2 | kBmi2);
  return has;
}
inline bool has_crc() {
  static const bool has = cpuid_has(1, 2, 1 << 20);
  return has;
}
#else
inline void prefetch(const void* at) { __prefetch(at); }
inline uint64_t high_product(uint64_t a, uint64_t b) { return __umulh(a, b); }
inline bool has_crc() { return true; }  // Windows runs on no ARM without it.
inline uint32_t crc32c_of_word(uint32_t crc, uint64_t word) { return __crc32cd(crc, word); }
inline uint32_t crc32c_of_byte(uint32_t crc, uint8_t byte) { return __crc32cb(crc, byte); }
inline uint32_t crc32_of_word(uint32_t crc, uint64_t word) { return __crc32d(crc, word); }
#endif

#else
inline int highest_bit(uint64_t value) { return 63 - __builtin_clzll(value); }
inline int lowest_bit(uint64_t value) { return __builtin_ctzll(value); }
inline uint32_t swap_bytes32(uint32_t value) { return __builtin_bswap32(value); }
inline uint64_t swap_bytes64(uint64_t value) { return __builtin_bswap64(value); }
inline uint64_t high_product(uint64_t a, uint64_t b) { return __uint128_t{a} * b >> 64; }
// GCC takes a function that only prefetches for one with no effect, and drops calls to it.
RECORDSMITH_INLINE void prefetch(const void* at) { __builtin_prefetch(at); }

#if defined(RECORDSMITH_X86)
inline bool has_avx2() {
  return __builtin_cpu_supports("avx2") && __builtin_cpu_supports("bmi2") &&
         __builtin_cpu_supports("pclmul");
}
inline bool has_crc() { return __builtin_cpu_supports("sse4.2"); }
#elif defined(RECORDSMITH_ARM)
inline bool has_crc() {
#if defined(__ARM_FEATURE_CRC32)
  return true;
#elif defined(__linux__)
  return getauxval(AT_HWCAP) & HWCAP_CRC32;
#else
  return false;
#endif
}
// The intrinsics would need the whole build to assume these instructions.
inline uint32_t crc32c_of_word(uint32_t crc, uint64_t word) {
  __asm__(".arch_extension crc\ncrc32cx %w0, %w0, %x1" : "+r"(crc) : "r"(word));
  return crc;
}
inline uint32_t crc32c_of_byte(uint32_t crc, uint32_t byte) {
  __asm__(".arch_extension crc\ncrc32cb %w0, %w0, %w1" : "+r"(crc) : "r"(byte));
  return crc;
}
inline uint32_t crc32_of_word(uint32_t crc, uint64_t word) {
  __asm__(".arch_extension crc\ncrc32x %w0, %w0, %x1" : "+r"(crc) : "r"(word));
  return crc;
}
#endif
#endif

#if defined(RECORDSMITH_X86)
#define RECORDSMITH_CRC RECORDSMITH_TARGET("sse4.2")
RECORDSMITH_CRC inline uint64_t crc32c_of_word(uint64_t crc, uint64_t word) {
  return _mm_crc32_u64(crc, word);
}
RECORDSMITH_CRC inline uint32_t crc32c_of_byte(uint32_t crc, uint8_t byte) {
  return _mm_crc32_u8(crc, byte);
}
#elif defined(RECORDSMITH_ARM)
#define RECORDSMITH_CRC
#endif

}  // namespace recordsmith
