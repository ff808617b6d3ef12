/* One pass of the softmax likelihood over a dense block: its value, gradient and information.
 *
 * module.c includes this once for each instruction set, with LANES, TARGET and NAME defined.
 * Rows are taken a tile at a time, so that all the work on them is done in cache. Each lane of a
 * vector keeps its own sums, and the lanes are added last, so the order of sums is fixed.
 */

#define vec NAME(vec)
#define bits NAME(bits)
#define strip NAME(strip)
#define STEPS (TILE / LANES)
#define EACH_STEP for (int s = 0; s < STEPS; s++)
#define HELPER static inline __attribute__((always_inline)) TARGET

typedef double vec __attribute__((vector_size(8 * LANES)));
typedef uint64_t bits __attribute__((vector_size(8 * LANES)));
typedef vec strip[STEPS]; /* one number for each row of a tile */

HELPER vec NAME(choose)(bits test, vec yes, vec no) {
    return (vec)((test & (bits)yes) | (~test & (bits)no));
}

HELPER double NAME(total)(vec lanes) {
    double sum = 0;
    for (int i = 0; i < LANES; i++) sum += lanes[i];
    return sum;
}

/* For x <= 0: x = n log 2 + r, and exp x = 2^n exp r, by Taylor's series in |r| <= 0.35. */
HELPER vec NAME(exp)(vec x) {
    vec shifted = x * (1 / (LN2_HIGH + LN2_LOW)) + ROUNDER, n = shifted - ROUNDER;
    vec r = x - n * LN2_HIGH - n * LN2_LOW, series = {0};
    UNROLL for (int i = 13; i >= 0; i--) series = series * r + 1 / FACTORIAL[i];
    vec power = (vec)(((bits)shifted + 1023) << 52);
    return NAME(choose)((bits)(x < -708.0), (vec){0}, series * power);
}

/* For x >= 1: x = 2^n m with m near 1, and log m = 2 atanh z, where z = (m - 1) / (m + 1). */
HELPER vec NAME(log)(vec x) {
    bits whole = ((bits)(x * SQRT2) >> 52) - 1023;
    vec m = (vec)((bits)x - (whole << 52)), z = (m - 1) / (m + 1), series = {0};
    UNROLL for (int i = 21; i > 0; i -= 2) series = series * (z * z) + 2.0 / i;
    vec n = (vec)((bits)((vec){0} + ROUNDER) + whole) - ROUNDER;
    return n * LN2_HIGH + (n * LN2_LOW + z * series);
}

/* Copy a tile's rows of some arrays, padded with 0, and start fetching the next tile's. */
HELPER void NAME(load)(strip *to, const double *from, size_t count, size_t start, size_t n_rows) {
    for (size_t j = 0; j < count; j++) {
        const double *rows = from + j * n_rows + start;
        if (n_rows - start >= TILE) {
            EACH_STEP memcpy(&to[j][s], rows + s * LANES, sizeof(vec));
        } else {
            memset(to[j], 0, sizeof(strip));
            memcpy(to[j], rows, (n_rows - start) * sizeof(double));
        }
        if (n_rows - start >= 2 * TILE)
            for (int row = TILE; row < 2 * TILE; row += 8) __builtin_prefetch(rows + row, 0, 2);
    }
}

/* Add the products of 4 strips with `count` columns to 4 rows of sums, `stride` apart.
 * Columns go 3 at a time: the 12 running sums and their operands then fill 16 registers. */
HELPER void NAME(add_products)(vec *sums, size_t stride, strip *four, strip *x, size_t count) {
    for (size_t j = 0; j < count; j += 3) {
        vec own[4][3] = {0};
        EACH_STEP {
            UNROLL for (int a = 0; a < 4; a++)
                UNROLL for (int b = 0; b < 3; b++) own[a][b] += four[a][s] * x[j + b][s];
        }
        UNROLL for (int a = 0; a < 4; a++)
            UNROLL for (int b = 0; b < 3; b++) sums[a * stride + j + b] += own[a][b];
    }
}

/* eta += sum_j coef_j x_j */
HELPER void NAME(add_linear)(strip eta, const double *coef, strip *x, size_t width) {
    for (int s = 0; s < STEPS; s += 8) {
        vec own[8];
        UNROLL for (int i = 0; i < 8; i++) own[i] = eta[s + i];
        for (size_t j = 0; j < width; j++)
            UNROLL for (int i = 0; i < 8; i++) own[i] += coef[j] * x[j][s + i];
        UNROLL for (int i = 0; i < 8; i++) eta[s + i] = own[i];
    }
}

/* Turn `eta` into probabilities, and `counts` into observed less expected ones. Multiply `totals`
 * and those by the `factors`. Return the log-likelihood, and lower `worst`. */
HELPER vec NAME(softmax)(
    strip *eta, strip *counts, strip totals, strip factors, size_t classes, vec *worst
) {
    strip top, sum = {0}, by_row = {0};
    vec value = {0};
    EACH_STEP top[s] = eta[0][s];
    for (size_t k = 1; k < classes; k++)
        EACH_STEP top[s] = NAME(choose)((bits)(eta[k][s] > top[s]), eta[k][s], top[s]);
    for (size_t k = 0; k < classes; k++) EACH_STEP {
        by_row[s] += counts[k][s] * (eta[k][s] - top[s]);
        sum[s] += eta[k][s] = NAME(exp)(eta[k][s] - top[s]);
    }
    EACH_STEP {
        by_row[s] -= totals[s] * NAME(log)(sum[s]);
        value += factors[s] * by_row[s];
        vec mean = NAME(choose)((bits)(factors[s] > 0.0), by_row[s] / totals[s], (vec){0});
        *worst = NAME(choose)((bits)(mean < *worst), mean, *worst);
        totals[s] *= factors[s];
        sum[s] = 1 / sum[s];
    }
    for (size_t k = 0; k < classes; k++) EACH_STEP {
        eta[k][s] *= sum[s];
        counts[k][s] = factors[s] * counts[k][s] - totals[s] * eta[k][s];
    }
    return value;
}

/* Add w_e x_i x_j for each pair of classes e and j <= i, in row i * pairs + e of the sums. */
HELPER void NAME(add_grams)(vec *sums, strip *weights, strip *x, const Job *job) {
    strip four[4];
    for (size_t row = 0, i = 0, e = 0; row < job->width * job->pairs; row += 4) {
        size_t count = 0;
        for (int a = 0; a < 4; a++) {
            EACH_STEP four[a][s] = weights[e][s] * x[i][s];
            if (i < job->width) count = i + 1;
            if (++e == job->pairs) e = 0, i++;
        }
        NAME(add_products)(sums + row * job->stride, job->stride, four, x, count);
    }
}

/* Fill in the results of one set of coefficients. `scratch` has `scratch_size` bytes. */
static TARGET void NAME(pass)(const Job *job, size_t which, void *scratch) {
    size_t n = job->n_rows, width = job->width, classes = job->classes, pairs = job->pairs;
    size_t stride = job->stride;
    /* Three spare strips or rows follow each array that is read 3 or 4 at a time. */
    strip *x = scratch, *counts = x + width + 3, *eta = counts + classes + 3;
    strip *weights = eta + classes, *totals = weights + pairs, *factors = totals + 1;
    vec *gradient = (vec *)(factors + 1), *grams = gradient + (classes + 3) * stride;
    vec value = {0}, weight = {0}, worst = {0};
    const double *coef = job->coefs + which * (classes - 1) * width;
    memset(scratch, 0, scratch_size(job, LANES));
    EACH_STEP (*factors)[s] += 1;

    for (size_t start = 0; start < n; start += TILE) {
        NAME(load)(x, job->x, width, start, n);
        NAME(load)(counts, job->counts, classes, start, n);
        NAME(load)(totals, job->totals, 1, start, n);
        if (job->factors) NAME(load)(factors, job->factors + which * n, 1, start, n);
        if (job->offset) NAME(load)(eta, job->offset, classes, start, n);
        else memset(eta, 0, classes * sizeof(strip));

        for (size_t k = 1; k < classes; k++)
            NAME(add_linear)(eta[k], coef + (k - 1) * width, x, width);
        value += NAME(softmax)(eta, counts, *totals, *factors, classes, &worst);
        EACH_STEP weight += (*totals)[s];
        for (size_t k = 1; k < classes; k += 4)
            NAME(add_products)(gradient + (k - 1) * stride, stride, counts + k, x, width);
        if (!pairs) continue;
        for (size_t k = 0, e = 0; k < classes; k++)
            for (size_t l = k + 1; l < classes; l++, e++)
                EACH_STEP weights[e][s] = (*totals)[s] * eta[k][s] * eta[l][s];
        NAME(add_grams)(grams, weights, x, job);
    }

    double *figures = job->figures + 3 * which;
    figures[1] = NAME(total)(weight);
    figures[2] = NAME(total)(value);
    figures[0] = isnan(figures[2]) ? NAN : 0;
    for (int i = 0; i < LANES; i++) figures[0] = worst[i] < figures[0] ? worst[i] : figures[0];
    for (size_t k = 0; k + 1 < classes; k++)
        for (size_t j = 0; j < width; j++)
            job->gradients[(which * (classes - 1) + k) * width + j] =
                NAME(total)(gradient[k * stride + j]);
    for (size_t e = 0; e < pairs; e++) {
        double *gram = job->grams + (which * pairs + e) * width * width;
        for (size_t i = 0; i < width; i++)
            for (size_t j = 0; j <= i; j++)
                gram[i * width + j] = gram[j * width + i] =
                    NAME(total)(grams[(i * pairs + e) * stride + j]);
    }
}

#undef LANES
#undef TARGET
#undef NAME
