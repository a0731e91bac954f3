/* The best legal tags and the confidence in each, as `Chain.max_marginals` in core/decoding.py defines them. */
#include "core.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#define NEGLIGIBLE -20.0f /* a label that falls this far short adds less to a softmax than a float holds */
enum { COLUMNS = 8 };

static inline float larger(float first, float second) { return first > second ? first : second; }

static size_t argmax(const float *values, size_t count) {
    size_t best = 0;
    for (size_t place = 1; place < count; place++)
        if (values[place] > values[best])
            best = place;
    return best;
}

/* Raise `best` for `width` of the entering tags, from the `first` on. `width` is constant wherever this is inlined, so
 * their maxima stay in one register. */
static inline void enter(const Step *step, const float *paths, size_t first, int width, float *best) {
    float entered[COLUMNS];
    for (int column = 0; column < width; column++)
        entered[column] = -INFINITY;
    const float *transitions = step->block + first;
    for (size_t row = 0; row < step->leaving_count; row++) {
        float left = paths[step->leaving[row]];
        for (int column = 0; column < width; column++)
            entered[column] = larger(left + transitions[row * step->entering_count + column], entered[column]);
    }
    for (int column = 0; column < width; column++) {
        float *own = best + step->entering[first + column];
        *own = larger(*own, entered[column]);
    }
}

/* The same for all of them, without a CRF. */
static void enter_freely(const Step *step, const float *paths, float *best) {
    float entered = -INFINITY;
    for (size_t row = 0; row < step->leaving_count; row++)
        entered = larger(entered, paths[step->leaving[row]]);
    for (size_t column = 0; column < step->entering_count; column++) {
        float *own = best + step->entering[column];
        *own = larger(*own, entered);
    }
}

/* best[j] is the maximum over i of paths[i] plus the score of j after i, less the best path's score: only
 * differences matter, and a long text's sums would lose them to rounding. */
static void extend(const Step *step, size_t tags, const float *paths, float *restrict best) {
    float peak = -INFINITY;
    for (size_t tag = 0; tag < tags; tag++) {
        float by_first_link = paths[step->sources[tag]] + step->weights[tag];
        float by_second_link = paths[step->sources[tags + tag]] + step->weights[tags + tag];
        best[tag] = larger(by_first_link, by_second_link);
        peak = larger(peak, paths[tag]);
    }

    if (step->block) {
        size_t first = 0;
        for (; first + COLUMNS <= step->entering_count; first += COLUMNS)
            enter(step, paths, first, COLUMNS, best);
        for (; first < step->entering_count; first++)
            enter(step, paths, first, 1, best);
    } else
        enter_freely(step, paths, best);

    for (size_t tag = 0; tag < tags; tag++)
        best[tag] -= peak;
}

/* The i behind that maximum, for one j. `arrivals` is scratch. */
static size_t best_source(const Step *step, size_t tags, const float *paths, size_t tag, float *arrivals) {
    for (size_t source = 0; source < tags; source++)
        arrivals[source] = -INFINITY;

    size_t column = 0;
    while (column < step->entering_count && (size_t)step->entering[column] != tag)
        column++;
    if (column < step->entering_count)
        for (size_t row = 0; row < step->leaving_count; row++) {
            float transition = step->block ? step->block[row * step->entering_count + column] : 0.0f;
            arrivals[step->leaving[row]] = paths[step->leaving[row]] + transition;
        }

    for (size_t link = tag; link < 2 * tags; link += tags) {
        int64_t source = step->sources[link];
        arrivals[source] = larger(arrivals[source], paths[source] + step->weights[link]);
    }
    return argmax(arrivals, tags);
}

/* The softmax, at the chosen label, of the best path through each label. Overwrites `through`, which has each tag's. */
static float confidence(const Chain *chain, float *through, size_t chosen) {
    for (size_t tag = chain->labels; tag < chain->tags; tag++)
        through[chain->label_of[tag]] = larger(through[chain->label_of[tag]], through[tag]);
    float total = 1.0f;
    for (size_t label = 0; label < chain->labels; label++) {
        float shortfall = through[label] - through[chosen];
        if (label != chosen && shortfall > NEGLIGIBLE)
            total += expf(shortfall);
    }
    return 1.0f / total;
}

/* `memory` has room for length + 3 rows of tags. */
static void decode_text(const Chain *chain, const float *scores, size_t length, float *memory, int64_t *labels,
                        float *confidences) {
    size_t tags = chain->tags;
    float *after = memory, *sums = after + tags, *scratch = sums + tags, *before = scratch + tags;

    /* before[word]: the best path up to and with each tag of the word. */
    memcpy(before, chain->forwards.from_edge, tags * sizeof *before);
    for (size_t word = 0; word < length; word++) {
        float *own = before + word * tags;
        if (word)
            extend(&chain->forwards, tags, own - tags, own);
        for (size_t tag = 0; tag < tags; tag++)
            own[tag] += scores[word * tags + tag];
    }

    /* after: the best path from the next word on, for one word at a time. */
    memcpy(after, chain->backwards.from_edge, tags * sizeof *after);
    size_t chosen = 0;
    for (size_t word = length; word-- > 0;) {
        const float *own = before + word * tags;
        for (size_t tag = 0; tag < tags; tag++)
            sums[tag] = own[tag] + after[tag];
        chosen = word == length - 1 ? argmax(sums, tags) : best_source(&chain->forwards, tags, own, chosen, scratch);
        labels[word] = chain->label_of[chosen];
        confidences[word] = confidence(chain, sums, (size_t)labels[word]);

        for (size_t tag = 0; tag < tags; tag++)
            sums[tag] = scores[word * tags + tag] + after[tag];
        extend(&chain->backwards, tags, sums, after);
    }
}

int viterbi(const Chain *chain, const float *scores, const int64_t *lengths, size_t texts, int64_t *labels,
            float *confidences) {
    size_t longest = 0;
    for (size_t text = 0; text < texts; text++)
        longest = (size_t)lengths[text] > longest ? (size_t)lengths[text] : longest;
    float *memory = malloc((longest + 3) * chain->tags * sizeof *memory);
    if (!memory)
        return -1;

    size_t start = 0;
    for (size_t text = 0; text < texts; text++) {
        size_t length = (size_t)lengths[text];
        if (length)
            decode_text(chain, scores + start * chain->tags, length, memory, labels + start, confidences + start);
        start += length;
    }
    free(memory);
    return 0;
}
