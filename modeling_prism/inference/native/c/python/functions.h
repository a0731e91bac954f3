/* The module's functions that work on Python's own objects, and so keep the GIL. */
#include "arrays.h"

/* words.c */
PyObject *py_treebank_words(PyObject *module, PyObject *args);
PyObject *py_look_up(PyObject *module, PyObject *args);

/* splitting.c */
PyObject *py_word_piece_vocabulary(PyObject *module, PyObject *args);
PyObject *py_byte_level_vocabulary(PyObject *module, PyObject *args);
PyObject *py_split(PyObject *module, PyObject *args);

/* answers.c */
PyObject *py_tagger_answers(PyObject *module, PyObject *args);
