/* The kernel for x86 processors with AVX-512 but without VNNI. */
#include "core.h"
#ifdef PRISM_X86
#define TARGET __attribute__((target("fma,avx512bw,avx512vl")))
#include "avx512.h"

TARGET static inline Sums add_products(Sums sums, Pairs weights, Pairs input) {
    return _mm512_add_epi32(sums, _mm512_madd_epi16(weights, input));
}

#include "kernel.h"

const Kernel avx512_kernel = {"avx512", has_avx512, multiply, update};
#endif
