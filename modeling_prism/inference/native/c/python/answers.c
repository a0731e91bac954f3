/* A tagger's answers, as `Tagging.answers` in core/task_tagging.py and `find_entities` in core/spans.py define them. */
#include "functions.h"

#include <math.h>

#define SCORE_FACTOR 1e6 /* a score has six digits */

/* The strings that all answers share, in the order of native/answers.py. */
enum { TOKENS, TAGS, ENTITIES, ENTITY_GROUP, WORD, START, END, SCORE, OUTSIDE, NAMES };

typedef struct {
    PyObject *names[NAMES];
    PyObject *parts; /* for each tag of a span: its type, and whether it may continue one */
    double min_score;
} Settings;

/* One text. The first `passed` words have been found in it, and the last of those is text[start:end]. */
typedef struct {
    PyObject *text, *words, *tags;
    const float *confidences;
    int is_joined; /* the words were given, and the text is those with spaces between */
    Py_ssize_t passed, start, end;
} Reading;

/* As Python's round does it. The product's own rounding may make a tie of what was none. */
static double rounded(double score) {
    double scaled = score * SCORE_FACTOR, error = fma(score, SCORE_FACTOR, -scaled);
    int is_false_tie = scaled - floor(scaled) == 0.5 && error != 0;
    return (is_false_tie ? floor(scaled) + (error > 0) : nearbyint(scaled)) / SCORE_FACTOR;
}

/* Those that return an int give 0, or -1 with an error set. */

/* Takes over the reference to `value`, which may be NULL after an error. */
static int put(PyObject *dict, PyObject *key, PyObject *value) {
    int status = value ? PyDict_SetItem(dict, key, value) : -1;
    Py_XDECREF(value);
    return status;
}

/* Go on to this word. No word starts with a character that may lie between two words. */
static int pass_to(Reading *reading, Py_ssize_t position) {
    for (; reading->passed <= position; reading->passed++) {
        PyObject *word = PyList_GetItem(reading->words, reading->passed);
        Py_ssize_t length = word ? PyUnicode_GetLength(word) : -1;
        if (length < 0)
            return -1;
        reading->start = reading->end;
        if (reading->is_joined)
            reading->start += reading->passed > 0;
        else {
            Py_UCS4 first = PyUnicode_ReadChar(word, 0), found;
            while ((found = PyUnicode_ReadChar(reading->text, reading->start)) != first && found != (Py_UCS4)-1)
                reading->start++;
            if (found == (Py_UCS4)-1)
                return -1;
        }
        reading->end = reading->start + length;
    }
    return 0;
}

/* The words from `first` to before `stop` are a span. Under `min_score`, their tags are set to O instead. */
static int add_entity(const Settings *settings, Reading *reading, PyObject *type, Py_ssize_t first, Py_ssize_t stop,
                      PyObject *entities) {
    PyObject *const *names = settings->names;
    double sum = 0;
    for (Py_ssize_t position = first; position < stop; position++)
        sum += reading->confidences[position];
    double score = rounded(sum / (double)(stop - first));
    if (score < settings->min_score) {
        for (Py_ssize_t position = first; position < stop; position++)
            PyList_SetItem(reading->tags, position, Py_NewRef(names[OUTSIDE]));
        return 0;
    }

    if (pass_to(reading, first))
        return -1;
    Py_ssize_t start = reading->start;
    if (pass_to(reading, stop - 1))
        return -1;
    PyObject *entity = PyDict_New();
    int failed = !entity || PyDict_SetItem(entity, names[ENTITY_GROUP], type) ||
                 put(entity, names[WORD], PyUnicode_Substring(reading->text, start, reading->end)) ||
                 put(entity, names[START], PyLong_FromSsize_t(start)) ||
                 put(entity, names[END], PyLong_FromSsize_t(reading->end)) ||
                 put(entity, names[SCORE], PyFloat_FromDouble(score)) || PyList_Append(entities, entity);
    Py_XDECREF(entity);
    return -failed;
}

static PyObject *find_entities(const Settings *settings, Reading *reading) {
    PyObject *entities = PyList_New(0), *open_type = NULL;
    Py_ssize_t count = PyList_Size(reading->tags), first = 0;
    for (Py_ssize_t position = 0; entities && position <= count; position++) { /* the text's end closes a span */
        PyObject *tag = position < count ? PyList_GetItem(reading->tags, position) : settings->names[OUTSIDE];
        PyObject *part = PyDict_GetItem(settings->parts, tag);
        PyObject *type = part ? PyTuple_GetItem(part, 0) : NULL;
        if (type && type == open_type && PyTuple_GetItem(part, 1) == Py_True)
            continue;
        if (open_type && add_entity(settings, reading, open_type, first, position, entities))
            Py_CLEAR(entities);
        open_type = type;
        first = position;
    }
    return entities;
}

/* For a `SplitText` whose tags and confidences start at `*position`, which is moved past them. */
static PyObject *answer_for(const Settings *settings, PyObject *split, PyObject *tags, const float *confidences,
                            Py_ssize_t *position) {
    Reading reading = {.confidences = confidences + *position};
    PyObject *second, *finder;
    if (!PyArg_ParseTuple(split, "UO!OO", &reading.text, &PyList_Type, &reading.words, &second, &finder))
        return NULL;
    reading.is_joined = finder == Py_None;
    Py_ssize_t stop = *position + PyList_Size(reading.words);
    if (stop > PyList_Size(tags))
        return PyErr_Format(PyExc_ValueError, "there are more words than tags");
    reading.tags = PyList_GetSlice(tags, *position, stop);
    *position = stop;

    PyObject *const *names = settings->names;
    PyObject *answer = reading.tags ? PyDict_New() : NULL;
    if (answer && (PyDict_SetItem(answer, names[TOKENS], reading.words) ||
                   PyDict_SetItem(answer, names[TAGS], reading.tags) ||
                   put(answer, names[ENTITIES], find_entities(settings, &reading))))
        Py_CLEAR(answer);
    Py_XDECREF(reading.tags);
    return answer;
}

PyObject *py_tagger_answers(PyObject *Py_UNUSED(module), PyObject *args) {
    Settings settings;
    PyObject *texts, *tags, *confidence_array, *names;
    if (!PyArg_ParseTuple(args, "O!O!OO!dO", &PyList_Type, &texts, &PyList_Type, &tags, &confidence_array, &PyDict_Type,
                          &settings.parts, &settings.min_score, &names))
        return NULL;
    Call call = {.count = 0};
    Array confidences = take_vector(&call, confidence_array, "f", READ, (size_t)PyList_Size(tags));
    for (int name = 0; name < NAMES; name++)
        settings.names[name] = item(&call, names, name);
    PyObject *answers = call.failed ? NULL : PyList_New(PyList_Size(texts));

    /* Nothing here is garbage, and no Python code runs that could see the pause. Since 3.12, Python waits by itself. */
    int was_collecting = PyGC_Disable();
    Py_ssize_t position = 0;
    for (Py_ssize_t text = 0; answers && text < PyList_Size(texts); text++) {
        PyObject *answer = answer_for(&settings, PyList_GetItem(texts, text), tags, confidences.data, &position);
        if (!answer || PyList_SetItem(answers, text, answer))
            Py_CLEAR(answers);
    }
    if (was_collecting)
        PyGC_Enable();
    release(&call);
    return answers;
}
