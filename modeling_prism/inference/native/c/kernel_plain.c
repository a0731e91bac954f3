/* The kernel for any processor. */
#include "core.h"

#define TARGET
enum { OUTPUTS = 1, REGISTERS = TILE };
typedef const int16_t *Pairs;
typedef uint32_t Sums; /* wraps as the vector instructions do */

static inline Sums zero(void) { return 0; }
static inline Pairs load(const int16_t *weights) { return weights; }
static inline Pairs broadcast(const int16_t *pair) { return pair; }
static inline void store(int32_t *place, Sums sums) { *place = (int32_t)sums; }

static inline Sums add_products(Sums sums, Pairs weights, Pairs input) {
    return sums + (Sums)(weights[0] * input[0]) + (Sums)(weights[1] * input[1]);
}

#include "kernel.h"

static int is_supported(void) { return 1; }

const Kernel plain_kernel = {"plain", is_supported, multiply, update};
