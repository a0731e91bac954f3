/* Word vectors from tables, floats to 16-bit rows, and pooling. */
#include "core.h"

#include <math.h>
#include <string.h>

enum { CACHE_LINE = 64, AHEAD = 3 }; /* bytes; rows */
enum { PARTIALS = 8 }; /* a fixed order of summing that still becomes vector code */

static inline float from_float16(uint16_t half) {
    /* Put the sign, the exponent and the fraction in a float's places, and let a product correct the exponent's bias. */
    uint32_t bits = (uint32_t)(half & 0x8000) << 16 | (uint32_t)(half & 0x7fff) << 13;
    if ((half & 0x7c00) == 0x7c00)
        bits |= 0x7f800000; /* infinity or NaN */
    float value;
    memcpy(&value, &bits, sizeof value);
    return value * 0x1p112f;
}

static void add_row(const Table *table, size_t row, float weight, float *restrict vector) {
    size_t width = table->width, start = row * width;
    if (table->scales)
        weight *= table->scales[row];
    if (table->type == 'f')
        for (size_t column = 0; column < width; column++)
            vector[column] += weight * ((const float *)table->values)[start + column];
    else if (table->type == 'e')
        for (size_t column = 0; column < width; column++)
            vector[column] += weight * from_float16(((const uint16_t *)table->values)[start + column]);
    else if (table->type == 'h')
        for (size_t column = 0; column < width; column++)
            vector[column] += weight * ((const int16_t *)table->values)[start + column];
    else
        for (size_t column = 0; column < width; column++)
            vector[column] += weight * ((const int8_t *)table->values)[start + column];
}

static void add_coded_row(const CodedTable *table, size_t row, float weight, float *restrict vector) {
    const uint8_t *codes = table->codes + row * table->groups;
    size_t whole_groups = table->width / GROUP;
    weight *= table->scales[row];
    for (size_t group = 0; group < whole_groups; group++, vector += GROUP)
        for (int column = 0; column < GROUP; column++)
            vector[column] += weight * table->codebook[codes[group]][column];
    for (size_t column = 0; column < table->width % GROUP; column++)
        vector[column] += weight * table->codebook[codes[whole_groups]][column];
}

static inline int is_row(int64_t id, size_t count) { return id >= 0 && (uint64_t)id < count; }

/* Each row's weight in the mean of a bag. */
static inline float share(const int64_t *ids, const int64_t *end, size_t count) {
    size_t rows = 0;
    for (const int64_t *id = ids; id < end; id++)
        rows += is_row(*id, count);
    return rows ? 1.0f / (float)rows : 0;
}

/* A new word's rows are mostly in main memory, and far apart. */
static void prefetch_row(const Table *table, size_t row) {
    size_t bytes = table->width * (table->type == 'f' ? 4 : table->type == 'b' ? 1 : 2);
    for (size_t offset = 0; offset < bytes; offset += CACHE_LINE)
        PREFETCH((const char *)table->values + row * bytes + offset);
}

/* Add to each vector the mean of its bag's rows. An id that is no row of the table is passed over. */
void add_means(const Table *table, const int64_t *ids, const int64_t *counts, size_t bags, float *vectors,
               size_t stride) {
    const int64_t *last = ids;
    for (size_t bag = 0; bag < bags; bag++)
        last += counts[bag];
    for (size_t bag = 0; bag < bags; bag++) {
        const int64_t *end = ids + counts[bag];
        float weight = share(ids, end, table->count);
        for (; ids < end; ids++) {
            if (last - ids > AHEAD && is_row(ids[AHEAD], table->count))
                prefetch_row(table, (size_t)ids[AHEAD]);
            if (is_row(*ids, table->count))
                add_row(table, (size_t)*ids, weight, vectors + bag * stride);
        }
    }
}

void add_coded_means(const CodedTable *table, const int64_t *ids, const int64_t *counts, size_t bags, float *vectors,
                     size_t stride) {
    for (size_t bag = 0; bag < bags; bag++) {
        const int64_t *end = ids + counts[bag];
        float weight = share(ids, end, table->count);
        for (; ids < end; ids++) {
            if (!is_row(*ids, table->count))
                continue;
            add_coded_row(table, (size_t)*ids, weight, vectors + bag * stride);
            int64_t row = table->first_corrections[*ids];
            for (int added = 0; added < CORRECTIONS && is_row(row, table->stored_count); added++, row++)
                add_coded_row(table, (size_t)row, weight, vectors + bag * stride);
        }
    }
}

/* Scale so that `size` becomes FULL_SCALE. A size that is not finite shows in the scale, where callers look for it. */
static void quantise(const float *vector, size_t width, float size, int16_t *values, float *scale) {
    float factor = FULL_SCALE / size;
    *scale = size / FULL_SCALE;
    if (!isfinite(size) || !isfinite(factor)) {
        memset(values, 0, width * sizeof *values);
        return;
    }
    for (size_t column = 0; column < width; column++)
        values[column] = (int16_t)(int32_t)((vector[column] * factor + ROUNDER) - ROUNDER);
}

/* For what a matrix will multiply. */
void quantise_by_length(const float *vectors, Rows *rows) {
    size_t width = rows->width;
    for (size_t row = 0; row < rows->count; row++) {
        const float *vector = vectors + row * width;
        double partials[PARTIALS] = {0}, squares = 0; /* doubles, where no float's square overflows or vanishes */
        size_t column = 0;
        for (; column + PARTIALS <= width; column += PARTIALS)
            for (int part = 0; part < PARTIALS; part++)
                partials[part] += (double)vector[column + part] * vector[column + part];
        for (; column < width; column++)
            squares += (double)vector[column] * vector[column];
        for (int part = 0; part < PARTIALS; part++)
            squares += partials[part];
        quantise(vector, width, (float)sqrt(squares), rows->values + row * width, rows->scales + row);
    }
}

/* For what is only stored, and so may use the whole range. */
void quantise_by_peak(const float *vector, size_t width, int16_t *values, float *scale) {
    /* Without their signs, floats order as their bits do, and NaN comes last. */
    int32_t peak_bits = 0;
    for (size_t column = 0; column < width; column++) {
        int32_t bits;
        memcpy(&bits, vector + column, sizeof bits);
        bits &= INT32_MAX;
        peak_bits = bits > peak_bits ? bits : peak_bits;
    }
    float peak;
    memcpy(&peak, &peak_bits, sizeof peak);
    quantise(vector, width, peak, values, scale);
}

/* The largest of each column in each text, and zeros for an empty text. */
void pool_max(const Rows *states, const int64_t *lengths, size_t texts, int16_t *pooled) {
    size_t width = states->width;
    const int16_t *state = states->values;
    for (size_t text = 0; text < texts; text++) {
        int16_t *restrict largest = pooled + text * width;
        for (size_t column = 0; column < width; column++)
            largest[column] = lengths[text] ? INT16_MIN : 0;
        for (int64_t word = 0; word < lengths[text]; word++, state += width)
            for (size_t column = 0; column < width; column++)
                largest[column] = state[column] > largest[column] ? state[column] : largest[column];
    }
}
