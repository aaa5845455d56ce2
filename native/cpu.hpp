// Which instructions this CPU has. Kernels ask at run time, so one build runs on every machine.
#pragma once

#if defined(__x86_64__)
#include <immintrin.h>
#elif defined(__aarch64__)
#include <arm_neon.h>
#if defined(__linux__)
#include <asm/hwcap.h>
#include <sys/auxv.h>
#endif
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

template <class Work>
RECORDSMITH_AVX2 __attribute__((flatten)) auto compiled_for_avx2(Work work) {
  return work();
}
#endif

// GCC would unroll a short loop completely, and then fail to vectorise it.
#if defined(__GNUC__) && !defined(__clang__)
#define RECORDSMITH_KEEP_LOOP _Pragma("GCC unroll 1")
#else
#define RECORDSMITH_KEEP_LOOP
#endif

// Runs plain C++, of which the compiler makes a second form for wider vectors where there are any.
template <class Work>
auto vectorized([[maybe_unused]] Instructions wanted, Work work) {
#if defined(__x86_64__)
  if (use_avx2(wanted)) return compiled_for_avx2(work);
#endif
  return work();
}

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
