/* Taking NumPy arrays from Python, and checking their types, shapes and indices.
 *
 * A failed check sets a ValueError and `failed`. Later checks then do nothing, so a caller looks only once.
 */
#define Py_LIMITED_API 0x030B0000
#include <Python.h>
#include <string.h>

#include "../core.h"

enum { MOST_ARRAYS = 24, MOST_AXES = 4, READ = 0, WRITE = PyBUF_WRITABLE };
#define ANY ((size_t)-1)

/* The arrays that one call holds. */
typedef struct {
    Py_buffer views[MOST_ARRAYS];
    int count, failed;
} Call;

typedef struct {
    void *data; /* NULL for None */
    size_t shape[MOST_AXES];
    char type;
} Array;

static inline void require(Call *call, int holds, const char *message) {
    if (!holds && !call->failed) {
        PyErr_SetString(PyExc_ValueError, message);
        call->failed = 1;
    }
}

/* A contiguous, aligned array of one of `types`, in the struct module's codes, whose sizes are those of `shape` or ANY. */
static inline Array take(Call *call, PyObject *object, const char *types, int access, int axes, const size_t *shape) {
    Array array = {0};
    require(call, call->count < MOST_ARRAYS, "too many arrays");
    if (call->failed)
        return array;
    Py_buffer *view = &call->views[call->count];
    if (PyObject_GetBuffer(object, view, PyBUF_C_CONTIGUOUS | PyBUF_FORMAT | access)) {
        call->failed = 1;
        return array;
    }
    call->count++;

    array.data = view->buf;
    array.type = view->format[0] == 'l' && view->itemsize == 8 ? 'q' : view->format[0]; /* int64 has two codes */
    require(call, strlen(view->format) == 1 && strchr(types, array.type), "an array has the wrong type");
    int is_aligned = view->itemsize > 0 && (uintptr_t)view->buf % view->itemsize == 0;
    require(call, is_aligned || !view->len, "an array is not aligned");
    require(call, view->ndim == axes, "an array has the wrong number of axes");
    for (int axis = 0; axis < axes && !call->failed; axis++) {
        array.shape[axis] = (size_t)view->shape[axis];
        require(call, shape[axis] == ANY || shape[axis] == array.shape[axis], "an array has the wrong size");
    }
    return array;
}

static inline Array take_vector(Call *call, PyObject *object, const char *types, int access, size_t count) {
    return take(call, object, types, access, 1, &count);
}

static inline Array take_grid(Call *call, PyObject *object, const char *types, int access, size_t rows,
                              size_t columns) {
    return take(call, object, types, access, 2, (size_t[]){rows, columns});
}

static inline void require_below(Call *call, const int64_t *indices, size_t count, size_t limit) {
    for (size_t place = 0; place < count && !call->failed; place++)
        require(call, indices[place] >= 0 && (uint64_t)indices[place] < limit, "an index is out of range");
}

static inline Array take_indices(Call *call, PyObject *object, size_t count, size_t limit) {
    Array indices = take_vector(call, object, "q", READ, count);
    require_below(call, indices.data, indices.shape[0], limit);
    return indices;
}

/* The lengths of consecutive parts, which make up `total`. */
static inline Array take_lengths(Call *call, PyObject *object, size_t count, size_t total) {
    Array lengths = take_indices(call, object, count, total + 1);
    size_t sum = 0;
    for (size_t place = 0; place < lengths.shape[0] && !call->failed && sum <= total; place++)
        sum += (size_t)((const int64_t *)lengths.data)[place];
    require(call, sum == total, "the lengths have the wrong sum");
    return lengths;
}

/* An item of a tuple, or None if there is none. */
static inline PyObject *item(Call *call, PyObject *tuple, Py_ssize_t place) {
    require(call, PyTuple_Check(tuple) && place < PyTuple_Size(tuple), "expected a longer tuple");
    return call->failed ? Py_None : PyTuple_GetItem(tuple, place);
}

/* From (weights, scales, bias). */
static inline Matrix take_matrix(Call *call, PyObject *tuple) {
    Array weights = take(call, item(call, tuple, 0), "h", READ, 4, (size_t[]){ANY, ANY, TILE, 2});
    size_t tiles = weights.shape[0], pairs = weights.shape[1];
    require(call, tiles && pairs, "a matrix is empty");
    Array scales = take_vector(call, item(call, tuple, 1), "f", READ, tiles * TILE);
    Array bias = take_vector(call, item(call, tuple, 2), "f", READ, tiles * TILE);
    return (Matrix){weights.data, scales.data, bias.data, tiles, pairs};
}

/* From (values, scales or None). */
static inline Table take_table(Call *call, PyObject *tuple, const char *types, int access, size_t count, size_t width) {
    Array values = take_grid(call, item(call, tuple, 0), types, access, count, width);
    Array scales = {0};
    if (item(call, tuple, 1) != Py_None)
        scales = take_vector(call, item(call, tuple, 1), "f", access, values.shape[0]);
    return (Table){values.data, scales.data, values.shape[0], values.shape[1], values.type};
}

/* From (codes, scales, codebook, first corrections). */
static inline CodedTable take_coded_table(Call *call, PyObject *tuple, size_t width) {
    size_t groups = (width + GROUP - 1) / GROUP;
    Array codes = take_grid(call, item(call, tuple, 0), "B", READ, ANY, groups);
    Array scales = take_vector(call, item(call, tuple, 1), "f", READ, codes.shape[0]);
    Array codebook = take_grid(call, item(call, tuple, 2), "f", READ, CODES, GROUP);
    Array firsts = take_vector(call, item(call, tuple, 3), "q", READ, ANY);
    require(call, firsts.shape[0] <= codes.shape[0], "the table has too few codes");
    return (CodedTable){codes.data,      scales.data,    codebook.data, firsts.data,
                        firsts.shape[0], codes.shape[0], groups,        width};
}

static inline Rows take_rows(Call *call, PyObject *tuple, int access, size_t count, size_t width) {
    Table table = take_table(call, tuple, "h", access, count, width);
    return (Rows){(int16_t *)table.values, (float *)table.scales, table.count, table.width};
}

static inline Rows take_scaled_rows(Call *call, PyObject *tuple, int access, size_t count, size_t width) {
    require(call, item(call, tuple, 1) != Py_None, "the rows need scales");
    return take_rows(call, tuple, access, count, width);
}

/* From (leaving, entering, from_edge, block or None, sources, weights). */
static inline Step take_step(Call *call, PyObject *tuple, size_t tags) {
    Array leaving = take_indices(call, item(call, tuple, 0), ANY, tags);
    Array entering = take_indices(call, item(call, tuple, 1), ANY, tags);
    require(call, entering.shape[0] <= tags, "too many entering tags");
    Array from_edge = take_vector(call, item(call, tuple, 2), "f", READ, tags);
    Array block = {0};
    if (item(call, tuple, 3) != Py_None)
        block = take_grid(call, item(call, tuple, 3), "f", READ, leaving.shape[0], entering.shape[0]);
    Array sources = take_grid(call, item(call, tuple, 4), "q", READ, 2, tags);
    require_below(call, sources.data, 2 * tags, tags);
    Array weights = take_grid(call, item(call, tuple, 5), "f", READ, 2, tags);
    return (Step){leaving.data, entering.data, sources.data,     from_edge.data,
                  block.data,   weights.data,  leaving.shape[0], entering.shape[0]};
}

static inline const Kernel *take_kernel(Call *call, const char *name) {
    for (const Kernel *const *kernel = KERNELS; *kernel; kernel++)
        if (!strcmp((*kernel)->name, name) && (*kernel)->is_supported())
            return *kernel;
    require(call, 0, "this processor has no such kernel");
    return NULL;
}

static inline void release(Call *call) {
    while (call->count)
        PyBuffer_Release(&call->views[--call->count]);
}

/* Let go of the arrays. `status` is the core's. */
static inline PyObject *finish(Call *call, int status) {
    release(call);
    if (call->failed)
        return NULL;
    return status ? PyErr_NoMemory() : Py_NewRef(Py_None);
}
