/* Runs one pseudo-random network through every kernel that the processor has, and prints a hash of its integers.
 * The hashes must be the same for all kernels, on every architecture. */
#include <stdio.h>

#include "core.h"

enum { DIM = 22, UNITS = 48, GATES = 8 * UNITS, WORDS = 23, PLACES = 77 };

static uint32_t seed = 1;

static int draw(int limit) {
    seed = seed * 1664525u + 1013904223u;
    return (int)(seed >> 8) % (2 * limit + 1) - limit;
}

static Matrix random_matrix(int16_t *weights, float *scales, float *bias, size_t inputs, float scale) {
    for (size_t place = 0; place < GATES * inputs; place++)
        weights[place] = (int16_t)draw(4000);
    for (size_t gate = 0; gate < GATES; gate++) {
        scales[gate] = scale;
        bias[gate] = (float)draw(100) / 100;
    }
    return (Matrix){weights, scales, bias, GATES / TILE, inputs / 2};
}

static uint32_t hash(uint32_t state, const int16_t *values, size_t count) {
    for (size_t place = 0; place < count; place++)
        state = (state ^ (uint16_t)values[place]) * 16777619u;
    return state;
}

int main(void) {
    static int16_t input_weights[GATES * DIM], recurrent_weights[GATES * UNITS];
    static int16_t vector_values[WORDS * DIM], product_values[WORDS * GATES], state_values[PLACES * 2 * UNITS];
    static float input_scales[GATES], recurrent_scales[GATES], bias[GATES];
    static float floats[WORDS * DIM], vector_scales[WORDS], product_scales[WORDS];
    int64_t words[WORDS], slots[PLACES], lengths[] = {1, 0, 30, 2, 9, 9, 26};

    Matrix inputs = random_matrix(input_weights, input_scales, bias, DIM, 1e-4f);
    Matrix recurrent = random_matrix(recurrent_weights, recurrent_scales, bias, UNITS, 3e-8f);
    for (int place = 0; place < WORDS * DIM; place++)
        floats[place] = (float)draw(1000) / 500;
    for (int word = 0; word < WORDS; word++)
        words[word] = word;
    for (int place = 0; place < PLACES; place++)
        slots[place] = draw(WORDS / 2) + WORDS / 2;

    Rows vectors = {vector_values, vector_scales, WORDS, DIM}, products = {product_values, product_scales, WORDS, GATES};
    Rows states = {state_values, NULL, PLACES, 2 * UNITS};
    quantise_by_length(floats, &vectors);
    for (const Kernel *const *kernel = KERNELS; *kernel; kernel++) {
        if (!(*kernel)->is_supported())
            continue;
        if (project(*kernel, &inputs, &vectors, words, &products))
            return 1;
        if (bilstm(*kernel, &recurrent, &products, slots, lengths, 7, &states, 4700))
            return 1;
        uint32_t of_products = hash(2166136261u, product_values, WORDS * GATES);
        printf("%s %08x\n", (*kernel)->name, (unsigned)hash(of_products, state_values, PLACES * 2 * UNITS));
    }
    return 0;
}
