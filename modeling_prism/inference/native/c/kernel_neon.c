/* The kernel for 64-bit Arm processors, which all have NEON. */
#include "core.h"
#ifdef PRISM_NEON
#include <arm_neon.h>
#include <string.h>

#define TARGET
enum { OUTPUTS = 4, REGISTERS = 2 };
typedef int16x8_t Pairs;

/* The two products of a pair are summed apart, and added only at the end. */
typedef struct {
    int32x4_t low, high;
} Sums;

static inline Sums zero(void) { return (Sums){vdupq_n_s32(0), vdupq_n_s32(0)}; }
static inline Pairs load(const int16_t *weights) { return vld1q_s16(weights); }
static inline void store(int32_t *place, Sums sums) { vst1q_s32(place, vpaddq_s32(sums.low, sums.high)); }

static inline Pairs broadcast(const int16_t *pair) {
    int32_t both;
    memcpy(&both, pair, sizeof both);
    return vreinterpretq_s16_s32(vdupq_n_s32(both));
}

static inline Sums add_products(Sums sums, Pairs weights, Pairs input) {
    sums.low = vmlal_s16(sums.low, vget_low_s16(weights), vget_low_s16(input));
    sums.high = vmlal_high_s16(sums.high, weights, input);
    return sums;
}

#include "kernel.h"

static int is_supported(void) { return 1; }

const Kernel neon_kernel = {"neon", is_supported, multiply, update};
#endif
