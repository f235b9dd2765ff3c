// Holds the CPU's kernels to plain loops in double precision, for a platform that has no R at hand.
// usage: check-kernels INSTRUCTION_SET...
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "core/ops.h"
#include "cpu/cpu.h"

#define EACH(i, count) for (int64_t i = 0; i < (count); i++)
#define EXPECT(found, wanted) expect(found, wanted, __func__, __LINE__)

static const vg_program copy = {0};
static vg_dtype dtype;
static long compared;

static void fail(vg_error kind, const char *message) {
  printf("Error %d in %s: %s\n", kind, vg_dtype_names[dtype], message);
  exit(1);
}

static void expect(double found, double wanted, const char *check, int line) {
  const double tolerance = dtype == VG_F64 ? 1e-11 : 1e-4;
  compared++;
  if (fabs(found - wanted) <= tolerance * (1 + fabs(wanted))) return;
  vg_fail(VG_VALUE_ERROR, "%s(), line %d, got %.15g for %.15g.", check, line, found, wanted);
}

static double at(const vg_tensor *x, int64_t row, int64_t column) {
  const int64_t i = row * x->stride[0] + column * x->stride[1];
  return x->dtype == VG_F64 ? ((double *)vg_host_data(x))[i] : ((float *)vg_host_data(x))[i];
}

// Of a dense tensor.
static void put(const vg_tensor *x, int64_t i, double value) {
  if (x->dtype == VG_F64) {
    ((double *)vg_host_data(x))[i] = value;
  } else {
    ((float *)vg_host_data(x))[i] = (float)value;
  }
}

// Its elements lie between 0 and 1.
static vg_tensor drawn(int64_t rows, int64_t columns) {
  const vg_shape shape = vg_matrix_shape(rows, columns);
  const vg_tensor x = vg_tensor_new(VG_CPU, dtype, &shape);
  EACH(i, rows * columns) put(&x, i, (rand() % 9999 + 1) / 1e4);
  return x;
}

static double dot(const vg_tensor *a, int64_t i, const vg_tensor *b, int64_t j) {
  double sum = 0;
  EACH(k, a->shape.dim[0]) sum += at(a, k, i) * at(b, k, j);
  return sum;
}

static double pnorm(double x) { return erfc(-x / sqrt(2)) / 2; }

static void check_maps(void) {
  static const struct {
    vg_op op;
    double (*reference)(double);
  } cases[] = {{VG_OP_exp, exp},     {VG_OP_expm1, expm1},  {VG_OP_log, log}, {VG_OP_log1p, log1p},
               {VG_OP_sqrt, sqrt},   {VG_OP_tanh, tanh},    {VG_OP_sin, sin}, {VG_OP_erf, erf},
               {VG_OP_pnorm, pnorm}, {VG_OP_lgamma, lgamma}};
  vg_tensor x = drawn(37, 19);
  EACH(c, (int)(sizeof cases / sizeof *cases)) {
    vg_program program = {0};
    program.result = vg_program_step(&program, cases[c].op, (int[3]){0});
    x = vg_swapped(&x, 0, 1);
    const vg_tensor y = vg_map(&program, &x, 1, VG_CPU, dtype, &x.shape);
    EACH(i, 19)
    EACH(j, 19) EXPECT(at(&y, i, j), cases[c].reference(at(&x, i, j)));
  }
  x = drawn(37, 1);
  EACH(i, 37) put(&x, i, (i - 18) / 8.0);
  for (vg_dtype half = VG_F16; half <= VG_BF16; half++) {
    const vg_tensor narrow = vg_copy(&x, half), wide = vg_copy(&narrow, dtype);
    EACH(i, 37) EXPECT(at(&wide, i, 0), (i - 18) / 8.0);
  }
}

// So large that the result is written past the cache, which does need aligned addresses.
static void check_long_map(void) {
  const vg_tensor x = drawn(1001, 1);
  const vg_shape shape = vg_matrix_shape(1001, 9001);
  const vg_tensor y = vg_map(&copy, &x, 1, VG_CPU, dtype, &shape);
  EACH(i, 1001) EXPECT(at(&y, i, 9 * i), at(&x, i, 0));
}

static void check_product(int64_t rows, int64_t columns, int64_t depth) {
  const vg_tensor a = drawn(depth, rows), b = drawn(depth, columns), view = vg_swapped(&a, 0, 1);
  EACH(is_dense, 2) {
    const vg_tensor left = is_dense ? vg_dense(&view) : view;
    const vg_tensor y = vg_matmul(&left, &b, dtype, &copy, NULL, 0);
    EACH(i, rows)
    EACH(j, columns) EXPECT(at(&y, i, j), dot(&a, i, &b, j));
  }
}

static void check_columns(void) {
  const int rows = 83, columns = 21;
  const vg_tensor in[3] = {drawn(rows, columns), drawn(rows, 1), drawn(rows, 1)}, *x = in;
  const vg_tensor sums = vg_reduce(x, VG_SUM, 1, 1, dtype), soft = vg_softmax(x, 0, false),
                  largest = vg_reduce(x, VG_MAXIMUM, 2, 1, dtype);
  vg_tensor normed[3], norm[3] = {[2] = *x};
  vg_layer_norm(in, 0.01, normed);
  vg_norm(norm, 1, 1);
  double squares = 0;
  EACH(j, columns) {
    double sum = 0, exponentials = 0;
    EACH(i, rows) sum += at(x, i, j), exponentials += exp(at(x, i, j));
    const double mean = sum / rows, spread = sqrt(dot(x, j, x, j) / rows - mean * mean + 0.01);
    squares += dot(x, j, x, j);
    EXPECT(at(&sums, 0, j), sum);
    EACH(i, rows) {
      EXPECT(at(&soft, i, j) * exponentials, exp(at(x, i, j)));
      EXPECT(at(normed, i, j), (at(x, i, j) - mean) / spread * at(in + 1, i, 0) + at(in + 2, i, 0));
    }
  }
  EXPECT(at(norm, 0, 0), sqrt(squares));
  EACH(i, rows) {
    double best = 0;
    EACH(j, columns) best = fmax(best, at(x, i, j));
    EXPECT(at(&largest, i, 0), best);
  }
}

static void check_images(void) {
  const vg_window window = {{3, 3}, {2, 2}, {0, 0}, {1, 1}, 1, {0, 0}};
  const vg_tensor x = drawn(75, 9), weight = drawn(3, 3);
  vg_tensor winners;
  const vg_tensor y = vg_convolve(&x, &weight, NULL, &window, &copy),
                  means = vg_pool(&x, &window, 9, NULL),
                  largest = vg_pool(&x, &window, 1, &winners);
  EACH(i, 37)
  EACH(j, 4) {
    double weighed = 0, sum = 0, best = 0;
    EACH(u, 3)
    EACH(v, 3) {
      const double value = at(&x, 2 * i + u, 2 * j + v);
      weighed += value * at(&weight, u, v), sum += value, best = fmax(best, value);
    }
    EXPECT(at(&y, i, j), weighed);
    EXPECT(at(&means, i, j), sum / 9);
    EXPECT(at(&largest, i, j), best);
  }
}

static void check_attention(void) {
  enum { WIDTH = 19, QUERIES = 70, KEYS = 135 };
  vg_tensor in[6] = {drawn(WIDTH, QUERIES), drawn(WIDTH, KEYS), drawn(WIDTH, KEYS),
                     drawn(WIDTH, QUERIES)},
            gradients[3];
  const vg_tensor *q = in, *k = in + 1, *v = in + 2, *g = in + 3, *y = in + 4;
  vg_attend(in, NULL, NULL, (vg_attention){.scale = 1}, in + 4);
  vg_attention_gradients(in, NULL, NULL, (vg_attention){.scale = 1}, gradients);
  EACH(j, QUERIES) {
    double total = 0, values[WIDTH] = {0}, to_query[WIDTH] = {0};
    EACH(key, KEYS) {
      const double weight = exp(dot(q, j, k, key)), gradient = dot(g, j, v, key) - dot(g, j, y, j);
      total += weight;
      EACH(i, WIDTH) values[i] += weight * at(v, i, key);
      EACH(i, WIDTH) to_query[i] += weight * gradient * at(k, i, key);
    }
    EACH(i, WIDTH) EXPECT(at(y, i, j), values[i] / total);
    EACH(i, WIDTH) EXPECT(at(gradients, i, j), to_query[i] / total);
  }
}

static void check_factors(void) {
  const int size = 41;
  const vg_tensor x = drawn(size, size), b = drawn(size, 5);
  EACH(i, size)
  EACH(j, i + 1) put(&x, i + size * j, i == j ? size : at(&x, j, i));
  vg_tensor root, factors[VG_MAX_RESULTS], solution;
  vg_op_cholesky(&(vg_request){.input = &x, 1}, &root);
  EACH(i, size)
  EACH(j, size) EXPECT(dot(&root, i, &root, j), at(&x, i, j));
  vg_op_lu(&(vg_request){.input = &x, 1}, factors);
  factors[2] = b;
  vg_op_lu_solve(&(vg_request){.input = factors, 3}, &solution);
  EACH(i, size)
  EACH(j, 5) EXPECT(dot(&x, i, &solution, j), at(&b, i, j));
}

static void check_update(void) {
  const vg_shape shape = vg_matrix_shape(VG_SETTING_COUNT, 1);
  vg_tensor operand[4] = {drawn(45, 1), drawn(45, 1), drawn(45, 1),
                          vg_filled(VG_CPU, dtype, &shape, 0)};
  put(operand + 3, VG_RATE, 0.25);
  put(operand + 3, VG_SHRINK, 1);
  vg_run(&(vg_node){.primitive = VG_UPDATE, 1, 4, operand});
  EACH(i, 45) EXPECT(at(operand, i, 0), at(operand + 1, i, 0) - at(operand + 2, i, 0) / 4);
}

// With probabilities of 0 and 1, the estimate is exact.
static void check_streams(void) {
  const vg_shape pair = vg_matrix_shape(2, 1);
  const vg_tensor a = drawn(45, 7), b = drawn(45, 3), key = vg_filled(VG_CPU, VG_I32, &pair, 1);
  EACH(i, 45 * 7) put(&a, i, rand() % 2);
  EACH(i, 45 * 3) put(&b, i, rand() % 2);
  const vg_tensor streams = vg_draw_streams(&a, &key, (vg_streams){256, 0, true}),
                  y = vg_stream_product(&streams, &b, &key, 256);
  EACH(i, 7)
  EACH(j, 3) EXPECT(at(&y, i, j), dot(&a, i, &b, j));
}

static void check_all(void) {
  check_maps();
  check_long_map();
  check_product(131, 77, 301);
  check_product(5, 3, 7);
  check_product(67, 1, 45);
  check_columns();
  check_images();
  check_attention();
  check_factors();
  check_update();
  check_streams();
  vg_scope_release();
}

// The stack is aligned to 16 bytes, so it can lie in four ways against a vector of 64.
static void check_with_stack_moved(int bytes) {
  static void (*volatile never_inlined)(void) = check_all;
  volatile char padding[16 + bytes];
  padding[0] = 0;
  never_inlined();
  (void)padding[0];
}

static const char *in_use;
static void note_text(const char *name, const char *text) { (void)name, in_use = text; }
static void skip_path(const char *name, bool on, const char *why) {
  (void)name, (void)on, (void)why;
}
static void skip_collection(bool full) { (void)full; }
static void skip_poll(void) {}

int main(int count, char **sets) {
  vg_host = (vg_host_hooks){fail, skip_collection, skip_poll};
  vg_set_thread_count(2);
  for (char **set = sets + 1; set < sets + count; set++) {
    vg_choose_kernels(*set);
    vg_describe_kernels(&(vg_reporter){.text = note_text, .fast_path = skip_path});
    if (strcmp(in_use, *set) != 0) vg_fail(VG_DEVICE_ERROR, "%s was not chosen.", *set);
    compared = 0;
    for (dtype = VG_F32; dtype <= VG_F64; dtype++) EACH(i, 4) check_with_stack_moved(16 * i);
    printf("%s: %ld values agree\n", *set, compared);
  }
  vg_stop_workers();
  return 0;
}
