/* The Python module. Each function here checks its arrays, and then runs its part of core.h without the GIL. */
#include "functions.h"

#define RUN(call, statement)                                                                                           \
    if (!(call).failed) {                                                                                              \
        Py_BEGIN_ALLOW_THREADS statement;                                                                              \
        Py_END_ALLOW_THREADS                                                                                           \
    }

static PyObject *py_kernels(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(args)) {
    PyObject *names = PyList_New(0);
    for (const Kernel *const *kernel = KERNELS; *kernel && names; kernel++) {
        if (!(*kernel)->is_supported())
            continue;
        PyObject *name = PyUnicode_FromString((*kernel)->name);
        if (!name || PyList_Append(names, name))
            Py_CLEAR(names);
        Py_XDECREF(name);
    }
    return names;
}

static PyObject *py_add_means(PyObject *Py_UNUSED(module), PyObject *args) {
    PyObject *table_tuple, *id_array, *count_array, *vector_array;
    Py_ssize_t start;
    if (!PyArg_ParseTuple(args, "OOOOn", &table_tuple, &id_array, &count_array, &vector_array, &start))
        return NULL;
    Call call = {.count = 0};
    Table table = take_table(&call, table_tuple, "fehb", READ, ANY, ANY);
    Array ids = take_vector(&call, id_array, "q", READ, ANY);
    Array counts = take_lengths(&call, count_array, ANY, ids.shape[0]);
    Array vectors = take_grid(&call, vector_array, "f", WRITE, counts.shape[0], ANY);
    size_t stride = vectors.shape[1];
    require(&call, start >= 0 && (size_t)start + table.width <= stride, "the table is too wide");
    RUN(call, add_means(&table, ids.data, counts.data, counts.shape[0], (float *)vectors.data + start, stride));
    return finish(&call, 0);
}

static PyObject *py_add_coded_means(PyObject *Py_UNUSED(module), PyObject *args) {
    PyObject *table_tuple, *id_array, *count_array, *vector_array;
    Py_ssize_t width, start;
    if (!PyArg_ParseTuple(args, "OnOOOn", &table_tuple, &width, &id_array, &count_array, &vector_array, &start))
        return NULL;
    Call call = {.count = 0};
    Array ids = take_vector(&call, id_array, "q", READ, ANY);
    Array counts = take_lengths(&call, count_array, ANY, ids.shape[0]);
    Array vectors = take_grid(&call, vector_array, "f", WRITE, counts.shape[0], ANY);
    size_t stride = vectors.shape[1];
    require(&call, start >= 0 && width >= 0 && (size_t)start + (size_t)width <= stride, "the table is too wide");
    CodedTable table = take_coded_table(&call, table_tuple, (size_t)width);
    RUN(call, add_coded_means(&table, ids.data, counts.data, counts.shape[0], (float *)vectors.data + start, stride));
    return finish(&call, 0);
}

static PyObject *py_quantise(PyObject *Py_UNUSED(module), PyObject *args) {
    PyObject *vector_array, *row_tuple;
    if (!PyArg_ParseTuple(args, "OO", &vector_array, &row_tuple))
        return NULL;
    Call call = {.count = 0};
    Array vectors = take_grid(&call, vector_array, "f", READ, ANY, ANY);
    Rows rows = take_scaled_rows(&call, row_tuple, WRITE, vectors.shape[0], vectors.shape[1]);
    RUN(call, quantise_by_length(vectors.data, &rows));
    return finish(&call, 0);
}

static PyObject *py_pool_max(PyObject *Py_UNUSED(module), PyObject *args) {
    PyObject *state_tuple, *length_array, *pooled_array;
    if (!PyArg_ParseTuple(args, "OOO", &state_tuple, &length_array, &pooled_array))
        return NULL;
    Call call = {.count = 0};
    Rows states = take_rows(&call, state_tuple, READ, ANY, ANY);
    Array lengths = take_lengths(&call, length_array, ANY, states.count);
    Array pooled = take_grid(&call, pooled_array, "h", WRITE, lengths.shape[0], states.width);
    RUN(call, pool_max(&states, lengths.data, lengths.shape[0], pooled.data));
    return finish(&call, 0);
}

static PyObject *py_linear(PyObject *Py_UNUSED(module), PyObject *args) {
    const char *name;
    PyObject *matrix_tuple, *input_tuple, *output_array;
    if (!PyArg_ParseTuple(args, "sOOO", &name, &matrix_tuple, &input_tuple, &output_array))
        return NULL;
    Call call = {.count = 0};
    const Kernel *kernel = take_kernel(&call, name);
    Matrix matrix = take_matrix(&call, matrix_tuple);
    Rows inputs = take_rows(&call, input_tuple, READ, ANY, 2 * matrix.pairs);
    Array outputs = take_grid(&call, output_array, "f", WRITE, inputs.count, ANY);
    require(&call, outputs.shape[1] <= matrix.tiles * TILE, "the matrix has fewer outputs");
    RUN(call, linear(kernel, &matrix, &inputs, outputs.data, outputs.shape[1]));
    return finish(&call, 0);
}

static PyObject *py_project(PyObject *Py_UNUSED(module), PyObject *args) {
    const char *name;
    PyObject *matrix_tuple, *input_tuple, *slot_array, *product_tuple;
    if (!PyArg_ParseTuple(args, "sOOOO", &name, &matrix_tuple, &input_tuple, &slot_array, &product_tuple))
        return NULL;
    Call call = {.count = 0};
    const Kernel *kernel = take_kernel(&call, name);
    Matrix matrix = take_matrix(&call, matrix_tuple);
    Rows inputs = take_rows(&call, input_tuple, READ, ANY, 2 * matrix.pairs);
    Rows products = take_scaled_rows(&call, product_tuple, WRITE, ANY, matrix.tiles * TILE);
    Array slots = take_indices(&call, slot_array, inputs.count, products.count);
    int status = 0;
    RUN(call, status = project(kernel, &matrix, &inputs, slots.data, &products));
    return finish(&call, status);
}

static PyObject *py_bilstm(PyObject *Py_UNUSED(module), PyObject *args) {
    const char *name;
    PyObject *matrix_tuple, *product_tuple, *slot_array, *length_array, *state_tuple;
    float scale;
    if (!PyArg_ParseTuple(args, "sOOOOOf", &name, &matrix_tuple, &product_tuple, &slot_array, &length_array,
                          &state_tuple, &scale))
        return NULL;
    Call call = {.count = 0};
    const Kernel *kernel = take_kernel(&call, name);
    Matrix recurrent = take_matrix(&call, matrix_tuple);
    size_t units = 2 * recurrent.pairs;
    require(&call, units % TILE_UNITS == 0 && recurrent.tiles == 2 * units / TILE_UNITS, "not an LSTM's matrix");
    require(&call, scale > 0 && scale <= FULL_SCALE, "the states' scale is out of range");
    Rows products = take_scaled_rows(&call, product_tuple, READ, ANY, recurrent.tiles * TILE);
    Array slots = take_indices(&call, slot_array, ANY, products.count);
    Array lengths = take_lengths(&call, length_array, ANY, slots.shape[0]);
    Rows states = take_rows(&call, state_tuple, WRITE, slots.shape[0], 2 * units);
    int status = 0;
    RUN(call, status = bilstm(kernel, &recurrent, &products, slots.data, lengths.data, lengths.shape[0], &states, scale));
    return finish(&call, status);
}

static PyObject *py_viterbi(PyObject *Py_UNUSED(module), PyObject *args) {
    PyObject *forwards, *backwards, *label_of, *score_array, *length_array, *label_array, *confidence_array;
    Py_ssize_t label_count;
    if (!PyArg_ParseTuple(args, "(OOOn)OOOO", &forwards, &backwards, &label_of, &label_count, &score_array,
                          &length_array, &label_array, &confidence_array))
        return NULL;
    Call call = {.count = 0};
    Array scores = take_grid(&call, score_array, "f", READ, ANY, ANY);
    size_t words = scores.shape[0];
    Chain chain = {.tags = scores.shape[1], .labels = (size_t)label_count};
    require(&call, label_count > 0 && chain.labels <= chain.tags, "the number of labels is out of range");
    chain.forwards = take_step(&call, forwards, chain.tags);
    chain.backwards = take_step(&call, backwards, chain.tags);
    chain.label_of = take_indices(&call, label_of, chain.tags, chain.labels).data;
    Array lengths = take_lengths(&call, length_array, ANY, words);
    Array labels = take_vector(&call, label_array, "q", WRITE, words);
    Array confidences = take_vector(&call, confidence_array, "f", WRITE, words);
    int status = 0;
    RUN(call, status = viterbi(&chain, scores.data, lengths.data, lengths.shape[0], labels.data, confidences.data));
    return finish(&call, status);
}

/* compiled.pyi has the arguments. */
static PyMethodDef functions[] = {
    {"kernels", py_kernels, METH_NOARGS, NULL},
    {"add_means", py_add_means, METH_VARARGS, NULL},
    {"add_coded_means", py_add_coded_means, METH_VARARGS, NULL},
    {"quantise", py_quantise, METH_VARARGS, NULL},
    {"pool_max", py_pool_max, METH_VARARGS, NULL},
    {"linear", py_linear, METH_VARARGS, NULL},
    {"project", py_project, METH_VARARGS, NULL},
    {"bilstm", py_bilstm, METH_VARARGS, NULL},
    {"viterbi", py_viterbi, METH_VARARGS, NULL},
    {"treebank_words", py_treebank_words, METH_VARARGS, NULL},
    {"look_up", py_look_up, METH_VARARGS, NULL},
    {"word_piece_vocabulary", py_word_piece_vocabulary, METH_VARARGS, NULL},
    {"byte_level_vocabulary", py_byte_level_vocabulary, METH_VARARGS, NULL},
    {"split", py_split, METH_VARARGS, NULL},
    {"tagger_answers", py_tagger_answers, METH_VARARGS, NULL},
    {NULL, NULL, 0, NULL},
};

static struct PyModuleDef definition = {.m_base = PyModuleDef_HEAD_INIT, .m_name = "compiled", .m_methods = functions};

PyMODINIT_FUNC PyInit_compiled(void) { return PyModuleDef_Init(&definition); }
