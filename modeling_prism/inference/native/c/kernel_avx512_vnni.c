/* The kernel for x86 processors with AVX-512 VNNI, which multiplies and adds in one instruction. */
#include "core.h"
#ifdef PRISM_X86
#define TARGET __attribute__((target("fma,avx512bw,avx512vl,avx512vnni")))
#include "avx512.h"

TARGET static inline Sums add_products(Sums sums, Pairs weights, Pairs input) {
    return _mm512_dpwssd_epi32(sums, weights, input);
}

#include "kernel.h"

static int is_supported(void) { return has_avx512() && __builtin_cpu_supports("avx512vnni"); }

const Kernel avx512_vnni_kernel = {"avx512-vnni", is_supported, multiply, update};
#endif
