// Which instructions this CPU has. Kernels ask at run time, so one build runs on every machine.
#pragma once

#if defined(__x86_64__)
#include <immintrin.h>
#elif defined(__aarch64__) && defined(__linux__)
#include <asm/hwcap.h>
#include <sys/auxv.h>
#endif

namespace recordsmith {

// Tests ask for kPortable, to run the form that other CPUs get.
enum class Instructions { kBest, kPortable };

#if defined(__x86_64__)
#define RECORDSMITH_AVX2 __attribute__((target("avx2,bmi2,popcnt,pclmul")))
inline bool use_avx2(Instructions wanted) {
  return wanted == Instructions::kBest && __builtin_cpu_supports("avx2") &&
         __builtin_cpu_supports("bmi2") && __builtin_cpu_supports("pclmul");
}
#endif

inline bool use_crc_instruction([[maybe_unused]] Instructions wanted) {
#if defined(__x86_64__)
  return wanted == Instructions::kBest && __builtin_cpu_supports("sse4.2");
#elif defined(__ARM_FEATURE_CRC32)
  return wanted == Instructions::kBest;
#elif defined(__aarch64__) && defined(__linux__)
  return wanted == Instructions::kBest && (getauxval(AT_HWCAP) & HWCAP_CRC32);
#else
  return false;
#endif
}

}  // namespace recordsmith
