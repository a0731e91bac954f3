/* What the two AVX-512 kernels share: all but add_products. */
#include <immintrin.h>
#include <string.h>

enum { OUTPUTS = 16, REGISTERS = 4 };
typedef __m512i Pairs, Sums;

TARGET static inline Sums zero(void) { return _mm512_setzero_si512(); }
TARGET static inline Pairs load(const int16_t *weights) { return _mm512_loadu_si512(weights); }
TARGET static inline void store(int32_t *place, Sums sums) { _mm512_storeu_si512(place, sums); }

TARGET static inline Pairs broadcast(const int16_t *pair) {
    int32_t both;
    memcpy(&both, pair, sizeof both);
    return _mm512_set1_epi32(both);
}

static int has_avx512(void) { return __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512vl"); }
