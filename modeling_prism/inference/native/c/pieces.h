/* The pieces that a BERT's or a GPT-2's kind of tokenizer gives a short word of printable ASCII. */
#ifndef PRISM_PIECES_H
#define PRISM_PIECES_H

#include <stddef.h>
#include <stdint.h>

enum {
    LONGEST_WORD = 64,
    MOST_PIECES = LONGEST_WORD + 1, /* a byte-level word starts with a space */
    NO_PIECE = -1,
};

/* For WordPiece, an edge of a trie: the node `from` and the character `by` lead to the node `number`, which may end a
 * piece. For BPE, a merge: the pieces `from` and `by` make a piece, and `number` is its rank. */
typedef struct {
    int32_t from, by, piece;
    int32_t number; /* above 0, unless the place is empty */
} Link;

typedef struct {
    int is_byte_level, lowercase, title_caps;
    int32_t unknown;         /* WordPiece's */
    int32_t characters[128]; /* BPE's first pieces */
    int32_t last_number;
    size_t mask;
    Link links[]; /* a hash table with mask + 1 places */
} Vocabulary;

/* With room for so many merges, or so many characters of pieces. NULL if memory ran out. */
Vocabulary *new_vocabulary(size_t most_links);
void add_word_piece(Vocabulary *vocabulary, const char *text, size_t length, int32_t piece);
void add_merge(Vocabulary *vocabulary, int32_t left, int32_t right, int32_t piece); /* in order of rank */

/* Write up to MOST_PIECES, and give their number. That is 0 for a word that only the tokenizer itself can split. */
size_t split_word(const Vocabulary *vocabulary, const char *word, size_t length, int32_t *pieces);

#endif
