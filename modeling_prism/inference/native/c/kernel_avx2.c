/* The kernel for x86 processors with AVX2 and FMA. */
#include "core.h"
#ifdef PRISM_X86
#include <immintrin.h>
#include <string.h>

#define TARGET __attribute__((target("avx2,fma")))
enum { OUTPUTS = 8, REGISTERS = 2 };
typedef __m256i Pairs, Sums;

TARGET static inline Sums zero(void) { return _mm256_setzero_si256(); }
TARGET static inline Pairs load(const int16_t *weights) { return _mm256_loadu_si256((const __m256i *)weights); }
TARGET static inline void store(int32_t *place, Sums sums) { _mm256_storeu_si256((__m256i *)place, sums); }

TARGET static inline Pairs broadcast(const int16_t *pair) {
    int32_t both;
    memcpy(&both, pair, sizeof both);
    return _mm256_set1_epi32(both);
}

TARGET static inline Sums add_products(Sums sums, Pairs weights, Pairs input) {
    return _mm256_add_epi32(sums, _mm256_madd_epi16(weights, input));
}

#include "kernel.h"

static int is_supported(void) { return __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma"); }

const Kernel avx2_kernel = {"avx2", is_supported, multiply, update};
#endif
