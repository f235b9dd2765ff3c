// The logs of the incomplete gamma and beta functions. Derivatives go through the same series and
// continued fractions as the values do.
#include "cpu/cpu.h"
#include "cpu/dual.h"
#include "cpu/special.h"

#define LOG_TWO_PI 1.83787706640934548356
// Near the mean, the number of terms grows as the root of the shape. Beyond this, it is NaN.
#define MAX_TERMS 10000000
#define WORK_PER_ELEMENT 256

static bool matters(dual term, dual sum) {
  const double least = 1e-17;
  return fabs(term.value) > least * fabs(sum.value) || fabs(term.first) > least * fabs(sum.first) ||
         fabs(term.second) > least * fabs(sum.second) || fabs(term.mixed) > least * fabs(sum.mixed);
}

static dual undefined(void) { return (dual){NAN, NAN, NAN, NAN}; }

static dual stirling_error(dual x) {
  const double value = vg_stirling_error(x.value, 0);
  if (x.first == 0 && x.second == 0) return constant(value);
  return chained(x, value, vg_stirling_error(x.value, 1), vg_stirling_error(x.value, 2));
}

// a log(m / a) - (m - a), from m - a and log(m).
static dual log_kernel(dual a, dual gap, dual log_m) {
  if (fabs(gap.value) > 0.5 * a.value) return minus(times(a, minus(log_m, logarithm(a))), gap);
  const dual u = over(gap, a);
  const double ratio = 1 + u.value;
  return times(a, chained(u, vg_log1pmx(u.value), -u.value / ratio, -1 / (ratio * ratio)));
}

// log(1 - exp(x)).
static dual other_tail(dual x) {
  const double odds = 1 / expm1(-x.value);
  const double value = x.value > -0.7 ? log(-expm1(x.value)) : log1p(-exp(x.value));
  return odds == 0 ? constant(0) : chained(x, value, -odds, -odds * (1 + odds));
}

// Steed's method for 1 / (b0 + a1 / (b1 + ...)), whose steps shrink to nothing in each derivative.
typedef struct {
  dual sum, step, ratio;
} fraction;

static fraction start_fraction(dual denominator) {
  const dual first = over(constant(1), denominator);
  return (fraction){first, first, first};
}

static bool extend_fraction(fraction *f, dual numerator, dual denominator) {
  const dual carried = times(numerator, f->ratio);
  f->ratio = over(constant(1), plus(denominator, carried));
  f->step = scaled(times(f->step, times(carried, f->ratio)), -1);
  f->sum = plus(f->sum, f->step);
  return matters(f->step, f->sum);
}

static dual lower_gamma_series(dual x, dual a) {
  dual term = over(constant(1), a), sum = term;
  for (int n = 1; n < MAX_TERMS; n++) {
    term = times(term, over(x, shifted(a, n)));
    sum = plus(sum, term);
    if (!matters(term, sum)) return sum;
  }
  return undefined();
}

static dual upper_gamma_fraction(dual x, dual a) {
  const dual gap = minus(x, a);
  fraction f = start_fraction(shifted(gap, 1));
  for (int n = 1; n < MAX_TERMS; n++) {
    if (!extend_fraction(&f, scaled(shifted(a, -n), n), shifted(gap, 2.0 * n + 1))) return f.sum;
  }
  return undefined();
}

static dual log_gamma_tail(dual x, dual a, bool lower) {
  if (!(x.value >= 0 && a.value > 0)) return undefined();
  if (x.value == 0 || a.value == INFINITY) return constant(lower ? -INFINITY : 0);
  if (x.value == INFINITY) return constant(lower ? 0 : -INFINITY);
  const bool is_low = x.value < a.value + 1;
  dual tail = minus(scaled(shifted(logarithm(a), -LOG_TWO_PI), 0.5), stirling_error(a));
  tail = plus(tail, log_kernel(a, minus(x, a), logarithm(x)));
  tail = plus(tail, logarithm(is_low ? lower_gamma_series(x, a) : upper_gamma_fraction(x, a)));
  return is_low == lower ? tail : other_tail(tail);
}

static dual logistic(dual t) {
  const double x = 1 / (1 + exp(-t.value)), y = 1 / (1 + exp(t.value));
  return chained(t, x, x * y, x * y * (y - x));
}

static dual log_logistic(dual t) {
  const double x = 1 / (1 + exp(-t.value)), y = 1 / (1 + exp(t.value));
  return chained(t, fmin(t.value, 0) - log1p(exp(-fabs(t.value))), y, -x * y);
}

// DiDonato and Morris's form, in gap = a y - b x, where nothing cancels when a shape is huge.
static dual beta_fraction(dual x, dual y, dual a, dual b, dual gap) {
  fraction f = start_fraction(over(times(a, shifted(gap, 1)), shifted(a, 1)));
  for (int m = 1; m < MAX_TERMS; m++) {
    const dual below = shifted(a, 2.0 * m - 1);
    const dual shared = over(scaled(times(shifted(b, -m), x), m), below);
    const dual numerator =
        times(times(over(shifted(a, m - 1), below), times(shifted(plus(a, b), m - 1), x)), shared);
    const dual rest = times(over(shifted(a, m), shifted(below, 2)),
                            plus(shifted(gap, 1), scaled(shifted(y, 1), m)));
    if (!extend_fraction(&f, numerator, plus(shifted(shared, m), rest))) return f.sum;
  }
  return undefined();
}

static dual log_lower_beta(dual logit, dual a, dual b) {
  const dual opposite = scaled(logit, -1), x = logistic(logit), y = logistic(opposite);
  const dual n = plus(a, b), log_n = logarithm(n), gap = minus(times(a, y), times(b, x));
  dual tail = scaled(shifted(minus(plus(logarithm(a), logarithm(b)), log_n), -LOG_TWO_PI), 0.5);
  tail = plus(tail, minus(stirling_error(n), plus(stirling_error(a), stirling_error(b))));
  tail = plus(tail, log_kernel(a, scaled(gap, -1), plus(log_n, log_logistic(logit))));
  tail = plus(tail, log_kernel(b, gap, plus(log_n, log_logistic(opposite))));
  return plus(tail, logarithm(beta_fraction(x, y, a, b, gap)));
}

static dual log_beta_tail(dual logit, dual a, dual b, bool lower) {
  if (isnan(logit.value) || !(a.value > 0 && b.value > 0)) return undefined();
  if (isinf(a.value) && isinf(b.value)) return constant((logit.value < 0) == lower ? -INFINITY : 0);
  if (logit.value == -INFINITY || isinf(a.value)) return constant(lower ? -INFINITY : 0);
  if (logit.value == INFINITY || isinf(b.value)) return constant(lower ? 0 : -INFINITY);
  // On either side of this, the fraction converges quickly and starts well away from 0.
  const bool is_low = logit.value < log(a.value + 0.5) - log(b.value + 0.5);
  // NOLINTNEXTLINE(readability-suspicious-call-argument): the other tail swaps the shapes.
  const dual tail = is_low ? log_lower_beta(logit, a, b) : log_lower_beta(scaled(logit, -1), b, a);
  return is_low == lower ? tail : other_tail(tail);
}

static void log_tail_part(const void *job, int part, int parts) {
  const vg_node *node = job;
  const bool lower = node->setting[0] != 0;
  const int first = (int)node->setting[1], second = (int)node->setting[2];
  const int64_t count = vg_count(node->operand), end = vg_part_start(count, part + 1, parts);
  double *out = vg_host_data(node->operand);
  for (int64_t at = vg_part_start(count, part, parts); at < end; at++) {
    dual in[3] = {{0}};
    for (int i = 1; i < node->operand_count; i++) {
      const double *values = vg_host_data(&node->operand[i]);
      in[i - 1] = (dual){values[at], i == first, i == second, 0};
    }
    const dual tail = node->operand_count == 3 ? log_gamma_tail(in[0], in[1], lower)
                                               : log_beta_tail(in[0], in[1], in[2], lower);
    out[at] = second ? tail.mixed : first ? tail.first : tail.value;
  }
}

void vg_cpu_log_tail(const vg_node *node) {
  const double work = WORK_PER_ELEMENT * (double)vg_count(node->operand);
  vg_parallel(log_tail_part, node, vg_parts_for(work, VG_ELEMENTS_PER_PART));
}
