/* The inner loops. Each kernel_*.c includes this after defining, for its instruction set:
 *
 *   TARGET      the attribute that allows its instructions in a function
 *   OUTPUTS     how many outputs a Sums holds
 *   REGISTERS   how many Sums to keep for each of four rows
 *   Pairs, Sums, zero, load, broadcast, add_products and store
 */
#include <math.h>
#include <string.h>

#ifdef __GNUC__
#define INLINE static inline __attribute__((always_inline))
#else
#define INLINE static inline
#endif

/* `count` and `parts` are constant wherever this is inlined, so the loops unroll and the sums stay in registers. */
TARGET INLINE void multiply_rows(const int16_t *tile, size_t pairs, size_t outputs, const int16_t *const *rows,
                                 int count, int parts, int32_t (*sums)[TILE]) {
    for (size_t first = 0; first < outputs; first += (size_t)parts * OUTPUTS) {
        Sums totals[4][REGISTERS];
        for (int row = 0; row < count; row++)
            for (int part = 0; part < parts; part++)
                totals[row][part] = zero();

        for (size_t pair = 0; pair < pairs; pair++) {
            const int16_t *weights = tile + 2 * (pair * TILE + first);
            for (int row = 0; row < count; row++) {
                Pairs input = broadcast(rows[row] + 2 * pair);
                for (int part = 0; part < parts; part++)
                    totals[row][part] = add_products(totals[row][part], load(weights + 2 * part * OUTPUTS), input);
            }
        }

        for (int row = 0; row < count; row++)
            for (int part = 0; part < parts; part++)
                store(sums[row] + first + part * OUTPUTS, totals[row][part]);
    }
}

/* The sums for at least the first `outputs` of a tile. */
TARGET static void multiply(const int16_t *tile, size_t pairs, size_t outputs, const int16_t *const *rows, size_t count,
                            int32_t (*sums)[TILE]) {
    size_t row = 0;
    for (; row + 4 <= count; row += 4)
        if (REGISTERS > 2 && outputs <= 2 * OUTPUTS) /* as for the tags of most taggers */
            multiply_rows(tile, pairs, outputs, rows + row, 4, 2, sums + row);
        else
            multiply_rows(tile, pairs, outputs, rows + row, 4, REGISTERS, sums + row);
    for (; row < count; row++)
        multiply_rows(tile, pairs, outputs, rows + row, 1, REGISTERS, sums + row);
}

/* The smaller of |x| and `limit`, which NaN gives too. Positive floats order as their bits do, and compilers make one
 * instruction of an integer minimum, but several of a float's. */
TARGET INLINE float size_up_to(float x, float limit) {
    int32_t bits, limit_bits;
    memcpy(&bits, &x, sizeof bits);
    memcpy(&limit_bits, &limit, sizeof limit_bits);
    bits &= INT32_MAX;
    bits = bits < limit_bits ? bits : limit_bits;
    memcpy(&x, &bits, sizeof x);
    return x;
}

/* A minimax ratio of polynomials, within 2e-6 of tanh everywhere and never above 1. */
TARGET INLINE float fast_tanh(float x) {
    x = copysignf(size_up_to(x, 7.0f), x);
    float square = x * x;
    float above = fmaf(fmaf(fmaf(3.929926380e-6f, square, 2.276970684e-3f), square, 0.1230216246f), square, 0.9999956865f);
    float below = fmaf(fmaf(fmaf(1.423488623e-4f, square, 2.107209475e-2f), square, 0.4563401067f), square, 1.0f);
    return x * above / below;
}

TARGET INLINE void tanh_in_place(float *values, size_t count) {
    for (size_t place = 0; place < count; place++)
        values[place] = fast_tanh(values[place]);
}

/* sigmoid(x) = (tanh(x / 2) + 1) / 2. The weights of the sigmoid gates come halved, so all gates start with tanh. */
TARGET INLINE float to_sigmoid(float tanh_of_half) { return fmaf(tanh_of_half, 0.5f, 0.5f); }

/* One LSTM step for the units of one tile, from the recurrent sums. The compiler makes vector code of these loops, and
 * short ones run faster than a single long one. */
TARGET static void update(const Lanes *lanes, size_t tile, int32_t (*sums)[TILE], const float *scales,
                          float state_scale) {
    float gates[BLOCK * TILE], cells[BLOCK * TILE_UNITS];
    for (size_t lane = 0; lane < lanes->count; lane++) {
        const int16_t *products = lanes->products[lane] + tile * TILE;
        float product_scale = lanes->product_scales[lane];
        for (int gate = 0; gate < TILE; gate++)
            gates[lane * TILE + gate] = fmaf((float)sums[lane][gate], scales[gate], products[gate] * product_scale);
    }
    tanh_in_place(gates, lanes->count * TILE);

    for (size_t lane = 0; lane < lanes->count; lane++) {
        const float *input = gates + lane * TILE, *forget = input + TILE_UNITS, *candidate = forget + TILE_UNITS;
        float *kept = lanes->cells[lane] + tile * TILE_UNITS;
        for (int unit = 0; unit < TILE_UNITS; unit++) {
            kept[unit] = fmaf(to_sigmoid(forget[unit]), kept[unit], to_sigmoid(input[unit]) * candidate[unit]);
            cells[lane * TILE_UNITS + unit] = kept[unit];
        }
    }
    tanh_in_place(cells, lanes->count * TILE_UNITS);

    for (size_t lane = 0; lane < lanes->count; lane++) {
        const float *output = gates + lane * TILE + 3 * TILE_UNITS;
        int32_t rounded[TILE_UNITS]; /* narrowed afterwards, or the compiler would use registers of half the width */
        for (int unit = 0; unit < TILE_UNITS; unit++) {
            float state = to_sigmoid(output[unit]) * cells[lane * TILE_UNITS + unit];
            rounded[unit] = (int32_t)(fmaf(state, state_scale, ROUNDER) - ROUNDER);
        }
        int16_t *states = lanes->states[lane] + tile * TILE_UNITS;
        for (int unit = 0; unit < TILE_UNITS; unit++)
            states[unit] = (int16_t)rounded[unit];
    }
}
