/* pieces.h for Python, which holds a vocabulary as a capsule. */
#include "functions.h"

#include <stdlib.h>

#include "../pieces.h"

static const char CAPSULE[] = "modeling_prism.vocabulary";

static void free_vocabulary(PyObject *capsule) { free(PyCapsule_GetPointer(capsule, CAPSULE)); }

/* NULL if an error has been set. */
static PyObject *as_capsule(Vocabulary *vocabulary) {
    PyObject *capsule = PyErr_Occurred() ? NULL : PyCapsule_New(vocabulary, CAPSULE, free_vocabulary);
    if (!capsule)
        free(vocabulary);
    return capsule;
}

/* A piece's text, or NULL if that is not ASCII and so cannot be part of a word here. */
static const char *ascii_of(PyObject *piece, Py_ssize_t *length) {
    const char *text = PyUnicode_AsUTF8AndSize(piece, length);
    return text && *length == PyUnicode_GetLength(piece) ? text : NULL;
}

PyObject *py_word_piece_vocabulary(PyObject *Py_UNUSED(module), PyObject *args) {
    PyObject *ids, *piece, *id;
    int unknown, lowercase, title_caps;
    if (!PyArg_ParseTuple(args, "O!ipp", &PyDict_Type, &ids, &unknown, &lowercase, &title_caps))
        return NULL;
    Py_ssize_t length, characters = 0;
    for (Py_ssize_t place = 0; !PyErr_Occurred() && PyDict_Next(ids, &place, &piece, &id);) {
        if (!PyLong_Check(id))
            return PyErr_Format(PyExc_TypeError, "a piece's id is no integer");
        characters += ascii_of(piece, &length) ? length : 0;
    }

    Vocabulary *vocabulary = new_vocabulary((size_t)characters);
    if (!vocabulary)
        return PyErr_NoMemory();
    vocabulary->unknown = unknown;
    vocabulary->lowercase = lowercase;
    vocabulary->title_caps = title_caps;
    for (Py_ssize_t place = 0; !PyErr_Occurred() && PyDict_Next(ids, &place, &piece, &id);) {
        const char *text = ascii_of(piece, &length);
        if (text)
            add_word_piece(vocabulary, text, (size_t)length, (int32_t)PyLong_AsLong(id));
    }
    return as_capsule(vocabulary);
}

PyObject *py_byte_level_vocabulary(PyObject *Py_UNUSED(module), PyObject *args) {
    PyObject *character_array, *merge_array;
    int lowercase, title_caps;
    if (!PyArg_ParseTuple(args, "OOpp", &character_array, &merge_array, &lowercase, &title_caps))
        return NULL;
    Call call = {.count = 0};
    Array characters = take_vector(&call, character_array, "q", READ, '~' - ' ' + 1);
    Array merges = take_grid(&call, merge_array, "q", READ, ANY, 3);
    Vocabulary *vocabulary = call.failed ? NULL : new_vocabulary(merges.shape[0]);
    if (!vocabulary)
        return finish(&call, -1);

    vocabulary->is_byte_level = 1;
    vocabulary->lowercase = lowercase;
    vocabulary->title_caps = title_caps;
    for (int character = ' '; character <= '~'; character++)
        vocabulary->characters[character] = (int32_t)((const int64_t *)characters.data)[character - ' '];
    const int64_t *merge = merges.data;
    for (size_t rank = 0; rank < merges.shape[0]; rank++, merge += 3)
        add_merge(vocabulary, (int32_t)merge[0], (int32_t)merge[1], (int32_t)merge[2]);
    release(&call);
    return as_capsule(vocabulary);
}

static void append_number(PyObject *list, long value) {
    PyObject *number = PyLong_FromLong(value);
    if (number)
        PyList_Append(list, number);
    Py_XDECREF(number);
}

/* Add the word's pieces to `rows`. A failure sets an error. */
static void add_pieces(const Vocabulary *vocabulary, PyObject *word, PyObject *split_other, PyObject *rows) {
    Py_ssize_t length;
    int32_t pieces[MOST_PIECES];
    const char *text = PyUnicode_AsUTF8AndSize(word, &length);
    if (!text)
        return;
    size_t count = split_word(vocabulary, text, (size_t)length, pieces);
    for (size_t place = 0; place < count; place++)
        append_number(rows, pieces[place]);
    if (count)
        return;

    PyObject *others = PyObject_CallFunctionObjArgs(split_other, word, NULL);
    if (others)
        PyList_SetSlice(rows, PY_SSIZE_T_MAX, PY_SSIZE_T_MAX, others);
    Py_XDECREF(others);
}

PyObject *py_split(PyObject *Py_UNUSED(module), PyObject *args) {
    PyObject *capsule, *words, *split_other, *rows, *counts;
    if (!PyArg_ParseTuple(args, "OO!OO!O!", &capsule, &PyList_Type, &words, &split_other, &PyList_Type, &rows,
                          &PyList_Type, &counts))
        return NULL;
    const Vocabulary *vocabulary = PyCapsule_GetPointer(capsule, CAPSULE);
    for (Py_ssize_t place = 0; !PyErr_Occurred() && place < PyList_Size(words); place++) {
        Py_ssize_t before = PyList_Size(rows);
        add_pieces(vocabulary, PyList_GetItem(words, place), split_other, rows);
        append_number(counts, (long)(PyList_Size(rows) - before));
    }
    return PyErr_Occurred() ? NULL : Py_NewRef(Py_None);
}
