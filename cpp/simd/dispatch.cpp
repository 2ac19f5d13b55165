#include "simd/dispatch.hpp"

#include <cstdlib>
#include <stdexcept>
#include <string>

#ifdef __x86_64__
#include <cpuid.h>
#elif defined(NEARCLASS_NEON_DOT)
#include <sys/auxv.h>
#endif

namespace nearclass::simd {

extern const Kernels portable, avx2, avx512, avx512vnni, neondot;

std::vector<const Kernels*> supported_kernels() {
  std::vector<const Kernels*> supported;
#ifdef __x86_64__
  // Read directly, since __builtin_cpu_supports does not link with clang-cl.
  unsigned eax = 0, ebx = 0, ecx = 0, edx = 0;
  __get_cpuid(1, &eax, &ebx, &ecx, &edx);
  constexpr unsigned kNeeded = bit_OSXSAVE | bit_FMA | bit_F16C;
  if ((ecx & kNeeded) == kNeeded && __get_cpuid_count(7, 0, &eax, &ebx, &ecx, &edx)) {
    unsigned saved = 0;  // the registers that the operating system preserves
    __asm__ volatile("xgetbv" : "=a"(saved), "=d"(edx) : "c"(0));
    constexpr unsigned kYmm = 0x06, kZmm = 0xe6;
    if ((ebx & bit_AVX512F) && (ebx & bit_AVX512BW) && (saved & kZmm) == kZmm) {
      if (ecx & bit_AVX512VNNI) supported.push_back(&avx512vnni);
      supported.push_back(&avx512);
    }
    if ((ebx & bit_AVX2) && (saved & kYmm) == kYmm) supported.push_back(&avx2);
  }
#elif defined(NEARCLASS_NEON_DOT)
  if (getauxval(AT_HWCAP) & HWCAP_ASIMDDP) supported.push_back(&neondot);
#endif
  supported.push_back(&portable);
  return supported;
}

namespace {

const Kernels& choose_kernels() {
  const char* variable = std::getenv("NEARCLASS_SIMD");
  const std::string wanted = variable ? variable : "";
  std::string names;
  for (const Kernels* table : supported_kernels()) {
    if (wanted.empty() || wanted == table->name) return *table;
    names += (names.empty() ? "" : ", ") + std::string(table->name);
  }
  throw std::invalid_argument("NEARCLASS_SIMD is '" + wanted + "', but this processor runs only " +
                              names);
}

}  // namespace

const Kernels& kernels() {
  static const Kernels& chosen = choose_kernels();
  return chosen;
}

}  // namespace nearclass::simd
