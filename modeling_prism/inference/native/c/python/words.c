/* The two steps that every word of a text passes: being cut from it, and being looked up. */
#include "functions.h"

enum { LONGEST_PLAIN = 24 }; /* characters. A longer word seldom comes again, and `recent` would keep it alive */

static int is_letter_or_digit(char character) {
    return (character >= 'a' && character <= 'z') || (character >= 'A' && character <= 'Z') ||
           (character >= '0' && character <= '9');
}

/* Those that return an int give 0, or -1 with an error set. */

/* `recent` is a hash table whose places each keep their last word, so a common word is one string, hashed once. */
static int add_word(const char *word, Py_ssize_t length, PyObject *recent, PyObject *words) {
    uint32_t hash = 2166136261u; /* FNV-1a */
    for (Py_ssize_t place = 0; place < length; place++)
        hash = (hash ^ (unsigned char)word[place]) * 16777619u;
    Py_ssize_t place = (Py_ssize_t)((uint64_t)hash * (uint64_t)PyList_Size(recent) >> 32), kept_length;
    PyObject *kept = PyList_GetItem(recent, place);
    const char *spelling = kept ? PyUnicode_AsUTF8AndSize(kept, &kept_length) : NULL;
    if (!spelling)
        return -1;
    if (kept_length != length || memcmp(spelling, word, (size_t)length)) {
        kept = PyUnicode_FromStringAndSize(word, length);
        if (!kept || PyList_SetItem(recent, place, kept))
            return -1;
    }
    return PyList_Append(words, kept);
}

static int add_words_of(const char *stretch, Py_ssize_t length, PyObject *stretches, PyObject *words) {
    PyObject *key = PyUnicode_FromStringAndSize(stretch, length);
    PyObject *found = key ? PyObject_GetItem(stretches, key) : NULL;
    int status = found ? PyList_SetSlice(words, PY_SSIZE_T_MAX, PY_SSIZE_T_MAX, found) : -1;
    Py_XDECREF(key);
    Py_XDECREF(found);
    return status;
}

/* Most text between two spaces is letters and digits, with perhaps a comma. `stretches` has the words of the rest. */
PyObject *py_treebank_words(PyObject *Py_UNUSED(module), PyObject *args) {
    PyObject *text, *stretches, *recent;
    if (!PyArg_ParseTuple(args, "UOO!", &text, &stretches, &PyList_Type, &recent))
        return NULL;
    PyObject *bytes = PyUnicode_AsUTF8String(text); /* a copy, or the caller's string would keep one for good */
    if (!bytes)
        return NULL;
    PyObject *words = PyList_New(0);
    const char *start = PyBytes_AsString(bytes), *text_end = start + PyBytes_Size(bytes);
    while (words && start < text_end) {
        const char *word_end = start;
        while (is_letter_or_digit(*word_end))
            word_end++;
        const char *end = word_end;
        while (end < text_end && *end != ' ')
            end++;

        Py_ssize_t length = word_end - start;
        int has_comma = end == word_end + 1 && *word_end == ',', failed;
        if (length && length <= LONGEST_PLAIN && (end == word_end || has_comma))
            failed = add_word(start, length, recent, words) || (has_comma && add_word(",", 1, recent, words));
        else
            failed = add_words_of(start, end - start, stretches, words);
        if (failed)
            Py_CLEAR(words);
        start = end + 1;
    }
    Py_DECREF(bytes);
    return words;
}

PyObject *py_look_up(PyObject *Py_UNUSED(module), PyObject *args) {
    PyObject *numbers, *words, *found_array;
    if (!PyArg_ParseTuple(args, "O!O!O", &PyDict_Type, &numbers, &PyList_Type, &words, &found_array))
        return NULL;
    Call call = {.count = 0};
    Array found = take_vector(&call, found_array, "q", WRITE, (size_t)PyList_Size(words));
    PyObject *missing = call.failed ? NULL : PyList_New(0);
    for (size_t place = 0; missing && place < found.shape[0]; place++) {
        PyObject *word = PyList_GetItem(words, (Py_ssize_t)place);
        PyObject *number = word ? PyDict_GetItemWithError(numbers, word) : NULL;
        int64_t value = ((int64_t *)found.data)[place] = number ? PyLong_AsLongLong(number) : -1;
        if (value == -1 && (PyErr_Occurred() || PyList_Append(missing, word)))
            Py_CLEAR(missing);
    }
    release(&call);
    return missing;
}
