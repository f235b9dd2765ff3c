// Special functions of one element. R's own may raise warnings, which a worker thread must not.
#ifndef VG_CPU_SPECIAL_H
#define VG_CPU_SPECIAL_H

// R's `%%`.
double vg_modulo(double x, double y);
// As R's sinpi(), gamma() and psigamma().
double vg_sinpi(double x);
double vg_gamma(double x);
double vg_polygamma(double x, double order);
// A derivative of lgamma(x) - (x - 1/2) log(x) + x - log(2 pi) / 2, for positive x.
double vg_stirling_error(double x, double order);
// log(1 + x) - x.
double vg_log1pmx(double x);
double vg_log_pnorm(double x);
// x + dnorm(x) / pnorm(x), whose terms cancel in the lower tail.
double vg_pnorm_excess(double x);
// qnorm(p), from p - 1/2 and the log of the smaller of p and 1 - p.
double vg_normal_quantile(double centered, double log_tail);

#endif
