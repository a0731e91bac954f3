/* The arithmetic of a collapsed LSTM prism, without Python. Nothing here checks its arguments: python/ does.
 *
 * Products are taken in 16-bit integers. A matrix's rows and the vectors that it multiplies are scaled to a length of
 * FULL_SCALE, so by the Cauchy-Schwarz inequality no sum overflows 32 bits, however wide the model is. Integer sums
 * don't depend on their order, and every float operation is the same on every processor, so neither the kernel nor
 * the batch changes a result. Build with -ffp-contract=off to keep it so.
 */
#ifndef PRISM_CORE_H
#define PRISM_CORE_H

#include <stddef.h>
#include <stdint.h>

#define FULL_SCALE 32767.0f

#ifdef __GNUC__
#define PREFETCH(address) __builtin_prefetch(address)
#else
#define PREFETCH(address) (void)(address)
#endif

enum {
    TILE = 64,             /* outputs that are summed together */
    TILE_UNITS = TILE / 4, /* in an LSTM, a tile is these units' input, forget, cell and output gates */
    BLOCK = 16,            /* rows that use a tile while it is in the first-level cache */
};

/* output[TILE * t + o] = scales[..] * sum over p and k of weights[t][p][o][k] * input[2 * p + k], plus bias[..] */
typedef struct {
    const int16_t *weights; /* [tiles][pairs][TILE][2] */
    const float *scales, *bias;
    size_t tiles, pairs;
} Matrix;

/* Row r is scales[r] * values[r]. Without scales, each is 1. */
typedef struct {
    int16_t *values;
    float *scales;
    size_t count, width;
} Rows;

/* One word of each of up to BLOCK texts, in one direction. The pointers are to the first unit. */
typedef struct {
    size_t count;
    const int16_t *previous[BLOCK]; /* the state before the word */
    const int16_t *products[BLOCK]; /* the word's share of the gates */
    float product_scales[BLOCK];
    float *cells[BLOCK];
    int16_t *states[BLOCK];
} Lanes;

/* The two inner loops, built from kernel.h for one instruction set. */
typedef struct {
    const char *name;
    int (*is_supported)(void);
    void (*multiply)(const int16_t *tile, size_t pairs, size_t outputs, const int16_t *const *rows, size_t count,
                     int32_t (*sums)[TILE]);
    void (*update)(const Lanes *lanes, size_t tile, int32_t (*sums)[TILE], const float *scales, float state_scale);
} Kernel;

#if defined(__x86_64__) && defined(__GNUC__)
#define PRISM_X86
#elif defined(__aarch64__)
#define PRISM_NEON
#endif

extern const Kernel avx512_vnni_kernel, avx512_kernel, avx2_kernel, neon_kernel, plain_kernel;
extern const Kernel *const KERNELS[]; /* the fastest first, and NULL last */

/* A table as it is saved. Its type is the code of Python's struct module: f, e (float16), h (int16) or b (int8). */
typedef struct {
    const void *values;
    const float *scales; /* may be NULL */
    size_t count, width;
    char type;
} Table;

enum { CODES = 256, GROUP = 4, CORRECTIONS = 2 };

/* `CodedTable` in core/coded_table.py has the meaning of the fields. */
typedef struct {
    const uint8_t *codes; /* [stored_count][groups] */
    const float *scales;
    const float (*codebook)[GROUP];
    const int64_t *first_corrections; /* [count] */
    size_t count, stored_count, groups, width;
} CodedTable;

/* One direction of decoding: `Step` in core/decoding.py has the meaning of the fields. */
typedef struct {
    const int64_t *leaving, *entering, *sources;
    const float *from_edge, *block, *weights;
    size_t leaving_count, entering_count;
} Step;

typedef struct {
    Step forwards, backwards;
    const int64_t *label_of;
    size_t tags, labels;
} Chain;

/* Round to the nearest integer. Adding this constant pushes the fraction out of a float, and unlike rintf it becomes
 * vector instructions everywhere. */
#define ROUNDER 12582912.0f

/* Those that return an int give 0, or -1 if memory ran out. */

/* vectors.c */
void add_means(const Table *table, const int64_t *ids, const int64_t *counts, size_t bags, float *vectors,
               size_t stride);
void add_coded_means(const CodedTable *table, const int64_t *ids, const int64_t *counts, size_t bags, float *vectors,
                     size_t stride);
void quantise_by_length(const float *vectors, Rows *rows);
void quantise_by_peak(const float *vector, size_t width, int16_t *values, float *scale);
void pool_max(const Rows *states, const int64_t *lengths, size_t texts, int16_t *pooled);

/* network.c */
void linear(const Kernel *kernel, const Matrix *matrix, const Rows *inputs, float *outputs, size_t width);
int project(const Kernel *kernel, const Matrix *matrix, const Rows *inputs, const int64_t *slots, Rows *products);
int bilstm(const Kernel *kernel, const Matrix *recurrent, const Rows *products, const int64_t *slots,
           const int64_t *lengths, size_t texts, Rows *states, float state_scale);

/* viterbi.c */
int viterbi(const Chain *chain, const float *scores, const int64_t *lengths, size_t texts, int64_t *labels,
            float *confidences);

#endif
