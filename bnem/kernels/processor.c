// Which variants of the kernels this processor can run. It is a library of its own, so that any processor can ask.

#ifdef _WIN32
#define EXPORTED __declspec(dllexport)
#else
#define EXPORTED __attribute__((visibility("default")))
#endif

#ifdef __x86_64__
#include <cpuid.h>

// The registers that the operating system must save when it switches threads.
enum { AVX_STATE = 0x06, AVX512_STATE = 0xe6 };

static int has(unsigned features, unsigned wanted) { return (features & wanted) == wanted; }

// The level of x86-64: 4 with AVX-512, 3 with AVX2, or else 1.
EXPORTED int processor_level(void) {
  unsigned eax, ebx, ecx, edx, state;
  if (!__get_cpuid(1, &eax, &ebx, &ecx, &edx)) return 1;
  if (!has(ecx, bit_OSXSAVE | bit_AVX | bit_FMA | bit_F16C | bit_MOVBE | bit_POPCNT)) return 1;
  if (!__get_cpuid(0x80000001, &eax, &ebx, &ecx, &edx) || !has(ecx, bit_LZCNT)) return 1;
  if (!__get_cpuid_count(7, 0, &eax, &ebx, &ecx, &edx)) return 1;
  __asm__ volatile("xgetbv" : "=a"(state), "=d"(edx) : "c"(0));
  if (!has(state, AVX_STATE) || !has(ebx, bit_AVX2 | bit_BMI | bit_BMI2)) return 1;
  unsigned avx512 = bit_AVX512F | bit_AVX512BW | bit_AVX512CD | bit_AVX512DQ | bit_AVX512VL;
  return has(state, AVX512_STATE) && has(ebx, avx512) ? 4 : 3;
}
#else
EXPORTED int processor_level(void) { return 1; }
#endif
