/* The Python module around pass.h. multinomial/models/by_class.py calls it. */

#if !defined(__GNUC__) && !defined(__clang__)
#error "The kernel needs the vector types of GCC or Clang."
#endif

#include <Python.h>

#include <math.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#define TILE 128
#define UNROLL _Pragma("GCC unroll 16")
/* Adding this rounds a number to a whole one, which is then in the low bits. */
#define ROUNDER 0x1.8p52
/* log 2 in two parts. The first is short, so that its multiples are exact. */
#define LN2_HIGH 0x1.62e42feep-1
#define LN2_LOW 0x1.a39ef35793c76p-33
#define SQRT2 0x1.6a09e667f3bcdp0

static const double FACTORIAL[] = {
    1, 1, 2, 6, 24, 120, 720, 5040, 40320, 362880, 3628800, 39916800, 479001600, 6227020800,
};

/* The arrays of `sums`. `pairs` is 0 if no grams are wanted. */
typedef struct {
    const double *x, *counts, *totals, *offset, *factors, *coefs;
    double *figures, *gradients, *grams;
    size_t n_rows, width, classes, pairs, stride;
} Job;

static size_t scratch_size(const Job *job, size_t lanes) {
    size_t strips = job->width + 2 * job->classes + job->pairs + 8;
    size_t rows_of_sums = job->classes + job->width * job->pairs + 6;
    return (strips * TILE + rows_of_sums * job->stride * lanes) * sizeof(double);
}

#define LANES 2
#define TARGET
#define NAME(name) name##_2
#include "pass.h"

/* GCC for Windows aligns the stack to 16 bytes only, so wider vectors would crash there. */
#if defined(__x86_64__) && (defined(__clang__) || !defined(_WIN32))
#include <cpuid.h>

#define LANES 4
#define TARGET __attribute__((target("avx2,fma")))
#define NAME(name) name##_4
#include "pass.h"

#define LANES 8
#define TARGET __attribute__((target("avx512f,avx512dq")))
#define NAME(name) name##_8
#include "pass.h"

#define HAS(flags, wanted) (((flags) & (wanted)) == (wanted))

/* Ask the processor what it has, and which registers the system saves: 0x6 marks those of AVX, and
 * 0xe0 those of AVX-512. __builtin_cpu_supports needs a library that Windows' linker lacks. */
static int find_lanes(void) {
    unsigned a, b, c, d, saved;
    if (!__get_cpuid(1, &a, &b, &c, &d) || !HAS(c, bit_OSXSAVE | bit_AVX | bit_FMA)) return 2;
    __asm__ volatile("xgetbv" : "=a"(saved), "=d"(d) : "c"(0));
    if (!__get_cpuid_count(7, 0, &a, &b, &c, &d) || !HAS(b, bit_AVX2) || !HAS(saved, 0x6)) return 2;
    return HAS(b, bit_AVX512F | bit_AVX512DQ) && HAS(saved, 0xe0) ? 8 : 4;
}
#define PASS(lanes) ((lanes) == 8 ? pass_8 : (lanes) == 4 ? pass_4 : pass_2)
#else
static int find_lanes(void) { return 2; }
#define PASS(lanes) pass_2
#endif

/* Set on import. Calls share nothing else, so they need no GIL. */
static int most_lanes;

enum { X, COUNTS, TOTALS, OFFSET, FACTORS, COEFS, FIGURES, GRADIENTS, GRAMS, N_ARRAYS };

/* Check every array's type and size, and then do the work without the GIL. */
static PyObject *run(const Py_buffer *views, int lanes) {
    if (views[X].ndim != 2 || views[COUNTS].ndim != 2 || views[COEFS].ndim != 2 ||
        views[COUNTS].shape[0] < 2 || (lanes != 2 && lanes != 4 && lanes != 8) ||
        lanes > most_lanes)
        return PyErr_Format(PyExc_ValueError, "wrong dimensions or lanes");
    size_t p = views[X].shape[0], n = views[X].shape[1], k = views[COUNTS].shape[0];
    size_t sets = views[COEFS].shape[0], pairs = views[GRAMS].obj ? k * (k - 1) / 2 : 0;
    size_t sizes[N_ARRAYS] = {
        p * n, k * n, n, k * n, sets * n, sets * (k - 1) * p,
        sets * 3, sets * (k - 1) * p, sets * pairs * p * p,
    };
    for (int i = 0; i < N_ARRAYS; i++)
        if (views[i].obj && (strcmp(views[i].format, "d") || (size_t)views[i].len != 8 * sizes[i]))
            return PyErr_Format(PyExc_ValueError, "array %d has the wrong type or size", i);
    Job job = {
        views[X].buf, views[COUNTS].buf, views[TOTALS].buf, views[OFFSET].buf, views[FACTORS].buf,
        views[COEFS].buf, views[FIGURES].buf, views[GRADIENTS].buf, views[GRAMS].buf,
        n, p, k, pairs, (p + 2) / 3 * 3,
    };
    char *memory = malloc(scratch_size(&job, lanes) + 63);
    if (!memory) return PyErr_NoMemory();
    void *scratch = memory + -(uintptr_t)memory % 64; /* aligned for the widest vectors */
    Py_BEGIN_ALLOW_THREADS
    for (size_t which = 0; which < sets; which++) PASS(lanes)(&job, which, scratch);
    Py_END_ALLOW_THREADS
    free(memory);
    Py_RETURN_NONE;
}

static PyObject *sums(PyObject *module, PyObject *arguments) {
    PyObject *a[N_ARRAYS], *result = NULL;
    Py_buffer views[N_ARRAYS] = {0};
    int lanes, i;
    if (!PyArg_ParseTuple(arguments, "OOOOOOOOOi", a, a + 1, a + 2, a + 3, a + 4, a + 5, a + 6,
                          a + 7, a + 8, &lanes))
        return NULL;
    for (i = 0; i < N_ARRAYS; i++) {
        if (a[i] == Py_None && (i == OFFSET || i == FACTORS || i == GRAMS)) continue;
        int flags = PyBUF_C_CONTIGUOUS | PyBUF_FORMAT | (i >= FIGURES ? PyBUF_WRITABLE : 0);
        if (PyObject_GetBuffer(a[i], &views[i], flags)) break;
    }
    if (i == N_ARRAYS) result = run(views, lanes);
    while (i--) PyBuffer_Release(&views[i]);
    return result;
}

static PyMethodDef methods[] = {
    {"sums", sums, METH_VARARGS,
     "sums(x, counts, totals, offset, factors, coefs, figures, gradients, grams, lanes)\n\n"
     "Fill the last three arrays for each row of coefs. offset, factors and grams may be None.\n"
     "The figures are the lowest mean log-probability of a row, the weight and the value."},
    {NULL, NULL, 0, NULL},
};

static int start(PyObject *module) {
    most_lanes = find_lanes();
    return PyModule_AddIntConstant(module, "LANES", most_lanes);
}

static PyModuleDef_Slot slots[] = {
    {Py_mod_exec, start},
#ifdef Py_GIL_DISABLED
    {Py_mod_gil, Py_MOD_GIL_NOT_USED},
#endif
    {0, NULL},
};
static PyModuleDef definition = {
    PyModuleDef_HEAD_INIT, .m_name = "_multinomial_kernel", .m_methods = methods, .m_slots = slots,
};

PyMODINIT_FUNC PyInit__multinomial_kernel(void) { return PyModuleDef_Init(&definition); }
