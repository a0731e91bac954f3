/* Linear layers and the bidirectional LSTM, around a kernel's inner loops. */
#include "core.h"

#include <stdlib.h>
#include <string.h>

const Kernel *const KERNELS[] = {
#ifdef PRISM_X86
    &avx512_vnni_kernel, &avx512_kernel, &avx2_kernel,
#endif
#ifdef PRISM_NEON
    &neon_kernel,
#endif
    &plain_kernel, NULL,
};

static size_t smaller(size_t first, size_t second) { return first < second ? first : second; }

static const int16_t *tile_weights(const Matrix *matrix, size_t tile) {
    return matrix->weights + tile * matrix->pairs * TILE * 2;
}

/* The first `width` outputs for `count` inputs from `first` on. `count` is at most BLOCK. */
static void linear_block(const Kernel *kernel, const Matrix *matrix, const Rows *inputs, size_t first, size_t count,
                         float *outputs, size_t width) {
    const int16_t *rows[BLOCK] = {0};
    for (size_t row = 0; row < count; row++)
        rows[row] = inputs->values + (first + row) * inputs->width;

    for (size_t start = 0; start < width; start += TILE) {
        int32_t sums[BLOCK][TILE];
        size_t columns = smaller(TILE, width - start);
        kernel->multiply(tile_weights(matrix, start / TILE), matrix->pairs, columns, rows, count, sums);
        const float *scales = matrix->scales + start, *bias = matrix->bias + start;
        for (size_t row = 0; row < count; row++) {
            float row_scale = inputs->scales ? inputs->scales[first + row] : 1.0f;
            float *restrict output = outputs + row * width + start;
            for (size_t column = 0; column < columns; column++)
                output[column] = (float)sums[row][column] * scales[column] * row_scale + bias[column];
        }
    }
}

void linear(const Kernel *kernel, const Matrix *matrix, const Rows *inputs, float *outputs, size_t width) {
    for (size_t first = 0; first < inputs->count; first += BLOCK) {
        size_t count = smaller(BLOCK, inputs->count - first);
        linear_block(kernel, matrix, inputs, first, count, outputs + first * width, width);
    }
}

/* A linear layer whose output for input r is stored in 16 bits, as row slots[r] of `products`. */
int project(const Kernel *kernel, const Matrix *matrix, const Rows *inputs, const int64_t *slots, Rows *products) {
    size_t width = products->width;
    float *outputs = malloc(BLOCK * width * sizeof *outputs);
    if (!outputs)
        return -1;
    for (size_t first = 0; first < inputs->count; first += BLOCK) {
        size_t count = smaller(BLOCK, inputs->count - first);
        linear_block(kernel, matrix, inputs, first, count, outputs, width);
        for (size_t row = 0; row < count; row++) {
            size_t slot = (size_t)slots[first + row];
            quantise_by_peak(outputs + row * width, width, products->values + slot * width, products->scales + slot);
        }
    }
    free(outputs);
    return 0;
}

/* What bilstm was given, and its scratch memory. */
typedef struct {
    const Kernel *kernel;
    const Matrix *recurrent;
    const Rows *products;
    const int64_t *slots, *lengths;
    size_t texts, units;
    Rows *states;
    float state_scale;
    float *cells;        /* [BLOCK][units] */
    const int16_t *rest; /* [units] of zeros: the state before a text */
} Reading;

/* A lone text waits for its weights to come from the second-level cache. Going through the tiles up and down in turn
 * finds some still in the first. */
static void step(const Reading *reading, const Lanes *lanes, size_t direction, size_t number) {
    const Matrix *recurrent = reading->recurrent;
    size_t tiles = recurrent->tiles / 2;
    for (size_t turn = 0; turn < tiles; turn++) {
        size_t tile = number % 2 ? tiles - 1 - turn : turn, own_tile = direction * tiles + tile;
        /* A rare word's products are in main memory. Their two cache lines arrive during the multiplication. */
        for (size_t lane = 0; lane < lanes->count; lane++) {
            PREFETCH(lanes->products[lane] + tile * TILE);
            PREFETCH(lanes->products[lane] + tile * TILE + TILE / 2);
        }
        int32_t sums[BLOCK][TILE];
        size_t pairs = number ? recurrent->pairs : 0; /* before the first step, all states are zeros */
        reading->kernel->multiply(tile_weights(recurrent, own_tile), pairs, TILE, lanes->previous, lanes->count, sums);
        reading->kernel->update(lanes, tile, sums, recurrent->scales + own_tile * TILE, reading->state_scale);
    }
}

/* Direction 0 is forwards and 1 backwards. Each lane reads one text, and takes the next when that has ended. */
static void read_texts(const Reading *reading, size_t direction) {
    size_t units = reading->units;
    size_t next_text = 0, next_start = 0;
    size_t words_left[BLOCK] = {0}, places[BLOCK] = {0};
    const int16_t *previous[BLOCK] = {0};

    for (size_t number = 0;; number++) {
        Lanes lanes;
        lanes.count = 0;
        for (size_t lane = 0; lane < BLOCK; lane++) {
            float *cells = reading->cells + lane * units;
            while (!words_left[lane] && next_text < reading->texts) {
                size_t length = (size_t)reading->lengths[next_text++];
                words_left[lane] = length;
                places[lane] = direction ? next_start + length - 1 : next_start;
                previous[lane] = reading->rest;
                memset(cells, 0, units * sizeof *cells);
                next_start += length;
            }
            if (!words_left[lane])
                continue;

            /* A row of products or of states has the forward direction's part first. */
            size_t slot = (size_t)reading->slots[places[lane]], busy = lanes.count++;
            lanes.products[busy] = reading->products->values + (2 * slot + direction) * 4 * units;
            lanes.product_scales[busy] = reading->products->scales[slot];
            lanes.states[busy] = reading->states->values + (2 * places[lane] + direction) * units;
            lanes.previous[busy] = previous[lane];
            lanes.cells[busy] = cells;

            previous[lane] = lanes.states[busy];
            places[lane] = direction ? places[lane] - 1 : places[lane] + 1;
            words_left[lane]--;
        }
        if (!lanes.count)
            return;
        step(reading, &lanes, direction, number);
    }
}

/* One layer. The word at place p has the input products of row slots[p], and gets `state_scale` times its two states.
 * `recurrent` holds the forward direction's tiles and then the backward one's. Its bias is in the products. */
int bilstm(const Kernel *kernel, const Matrix *recurrent, const Rows *products, const int64_t *slots,
           const int64_t *lengths, size_t texts, Rows *states, float state_scale) {
    size_t units = states->width / 2;
    float *cells = malloc(BLOCK * units * sizeof *cells);
    int16_t *rest = calloc(units, sizeof *rest);
    int status = cells && rest ? 0 : -1;
    if (!status) {
        Reading reading = {kernel, recurrent, products, slots, lengths, texts, units, states, state_scale, cells, rest};
        read_texts(&reading, 0);
        read_texts(&reading, 1);
    }
    free(cells);
    free(rest);
    return status;
}
