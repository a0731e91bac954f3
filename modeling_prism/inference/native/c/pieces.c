/* WordPiece (Devlin et al. 2019) and byte-level BPE (Radford et al. 2019), as `TokenizerSplitter` in core/splitters.py
 * applies them. Through the tokenizers library, they take most of a new word's time. */
#include "pieces.h"

#include <stdlib.h>
#include <string.h>

enum { WORD_START, INSIDE_WORD }; /* the trie's two roots */
enum { LONGEST_ACRONYM = 3 };
typedef enum { LETTER, DIGIT, OTHER } Class;

Vocabulary *new_vocabulary(size_t most_links) {
    size_t places = 16;
    while (places < most_links + most_links / 4 + 1) /* some stay empty, which ends every search */
        places *= 2;
    Vocabulary *vocabulary = calloc(1, sizeof *vocabulary + places * sizeof(Link));
    if (vocabulary) {
        vocabulary->mask = places - 1;
        vocabulary->last_number = INSIDE_WORD;
    }
    return vocabulary;
}

/* The link's place, or the empty one where it belongs. */
static size_t place_of(const Vocabulary *vocabulary, int32_t from, int32_t by) {
    uint64_t key = (uint64_t)from << 32 | (uint32_t)by;
    size_t place = (size_t)(key * 0x9e3779b97f4a7c15u >> 36); /* Fibonacci hashing */
    for (;; place++) {
        const Link *link = &vocabulary->links[place & vocabulary->mask];
        if (!link->number || (link->from == from && link->by == by))
            return place & vocabulary->mask;
    }
}

void add_word_piece(Vocabulary *vocabulary, const char *text, size_t length, int32_t piece) {
    int continues = length > 2 && !memcmp(text, "##", 2);
    int32_t node = continues ? INSIDE_WORD : WORD_START;
    for (size_t place = continues ? 2 : 0; place < length; place++) {
        Link *link = &vocabulary->links[place_of(vocabulary, node, text[place])];
        if (!link->number)
            *link = (Link){node, text[place], NO_PIECE, ++vocabulary->last_number};
        if (place + 1 == length)
            link->piece = piece;
        node = link->number;
    }
}

void add_merge(Vocabulary *vocabulary, int32_t left, int32_t right, int32_t piece) {
    vocabulary->links[place_of(vocabulary, left, right)] = (Link){left, right, piece, ++vocabulary->last_number};
}

/* The longest piece that fits, again and again. If none does, the whole chunk is unknown. */
static size_t word_pieces(const Vocabulary *vocabulary, const char *chunk, size_t length, int32_t *pieces) {
    size_t count = 0;
    for (size_t start = 0, end = 0; start < length; start = end, count++) {
        int32_t node = start ? INSIDE_WORD : WORD_START;
        for (size_t place = start; place < length; place++) {
            const Link *link = &vocabulary->links[place_of(vocabulary, node, chunk[place])];
            if (!link->number)
                break;
            node = link->number;
            if (link->piece != NO_PIECE) {
                pieces[count] = link->piece;
                end = place + 1;
            }
        }
        if (end == start) {
            pieces[0] = vocabulary->unknown;
            return 1;
        }
    }
    return count;
}

static const Link *merge_of(const Vocabulary *vocabulary, const int32_t *pair) {
    return &vocabulary->links[place_of(vocabulary, pair[0], pair[1])];
}

/* From single characters, merge the neighbours of the lowest rank, until no two can be merged. */
static size_t merged_pieces(const Vocabulary *vocabulary, const char *chunk, size_t count, int32_t *pieces) {
    const Link *merges[MOST_PIECES]; /* of each piece with the next */
    for (size_t place = 0; place < count; place++)
        pieces[place] = vocabulary->characters[(int)chunk[place]];
    for (size_t place = 0; place + 1 < count; place++)
        merges[place] = merge_of(vocabulary, pieces + place);

    for (;;) {
        size_t best = count;
        for (size_t place = 0; place + 1 < count; place++)
            if (merges[place]->number && (best == count || merges[place]->number < merges[best]->number))
                best = place;
        if (best == count)
            return count;

        pieces[best] = merges[best]->piece;
        count--;
        for (size_t place = best + 1; place < count; place++) {
            pieces[place] = pieces[place + 1];
            merges[place - 1] = merges[place];
        }
        if (best > 0)
            merges[best - 1] = merge_of(vocabulary, pieces + best - 1);
        if (best + 1 < count)
            merges[best] = merge_of(vocabulary, pieces + best);
    }
}

/* Not those of <ctype.h>, which follow the locale. */
static int is_upper(char character) { return character >= 'A' && character <= 'Z'; }
static int is_lower(char character) { return character >= 'a' && character <= 'z'; }

static Class class_of(char character) {
    if (is_upper(character) || is_lower(character))
        return LETTER;
    return character >= '0' && character <= '9' ? DIGIT : OTHER;
}

/* BERT cuts each mark from the letters and digits around it. `text` ends with a zero, as in the next function. */
static size_t bert_chunk(const char *text) {
    size_t length = 0;
    while (class_of(text[length]) != OTHER)
        length++;
    return length ? length : 1;
}

/* GPT-2 takes a clitic, or else a run of one class with the space before it. */
static size_t byte_level_chunk(const char *text) {
    if (text[0] == '\'' && text[1] && strchr("stmd", text[1]))
        return 2;
    if (text[0] == '\'' && (!strncmp(text, "'re", 3) || !strncmp(text, "'ve", 3) || !strncmp(text, "'ll", 3)))
        return 3;
    size_t length = text[0] == ' ';
    Class class = class_of(text[length]);
    while (text[length] && class_of(text[length]) == class)
        length++;
    return length;
}

/* Copy the word in the letter case that the vocabulary wants. */
static void respell(const Vocabulary *vocabulary, const char *word, size_t length, char *text) {
    int to_title = vocabulary->title_caps && length > LONGEST_ACRONYM;
    for (size_t place = 0; place < length; place++)
        to_title &= !is_lower(word[place]);
    for (size_t place = 0; place < length; place++) {
        int lowers = vocabulary->lowercase || (to_title && place > 0 && is_upper(word[place - 1]));
        text[place] = lowers && is_upper(word[place]) ? (char)(word[place] - 'A' + 'a') : word[place];
    }
}

size_t split_word(const Vocabulary *vocabulary, const char *word, size_t length, int32_t *pieces) {
    if (!length || length > LONGEST_WORD)
        return 0;
    for (size_t place = 0; place < length; place++)
        if (word[place] < '!' || word[place] > '~')
            return 0;

    char text[LONGEST_WORD + 2] = " ";
    respell(vocabulary, word, length, text + 1);
    size_t count = 0;
    if (vocabulary->is_byte_level)
        for (const char *chunk = text; *chunk; chunk += length) {
            length = byte_level_chunk(chunk);
            count += merged_pieces(vocabulary, chunk, length, pieces + count);
        }
    else
        for (const char *chunk = text + 1; *chunk; chunk += length) {
            length = bert_chunk(chunk);
            count += word_pieces(vocabulary, chunk, length, pieces + count);
        }
    return count;
}
