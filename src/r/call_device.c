// Entry points for devices, their memory and their counters.
#include <math.h>

#include "core/thread.h"
#include "cpu/cpu.h"
#include "gpu/gpu.h"
#include "r/entry_points.h"
#include "r/host.h"
#include "r/operand.h"

SEXP call_set_defaults(SEXP device, SEXP dtype, SEXP reference_mode) {
  r_defaults = (r_placement){r_device(device), r_dtype(dtype)};
  r_reference_mode = Rf_asLogical(reference_mode) == TRUE;
  return R_NilValue;
}

static SEXP text_or_null(const char *text) { return text ? Rf_mkString(text) : R_NilValue; }

static const char *const driver_names[VG_DRIVER_COUNT] = {
#define DRIVER(name, title) #name,
#include "gpu/drivers.def"
#undef DRIVER
};

SEXP call_gpu_backends(void) {
  static const char *const titles[] = {
#define DRIVER(name, title) title,
#include "gpu/drivers.def"
#undef DRIVER
  };
  SEXP result = PROTECT(Rf_allocVector(STRSXP, VG_DRIVER_COUNT));
  SEXP names = PROTECT(Rf_allocVector(STRSXP, VG_DRIVER_COUNT));
  for (int i = 0; i < VG_DRIVER_COUNT; i++) {
    SET_STRING_ELT(result, i, Rf_mkChar(titles[i]));
    SET_STRING_ELT(names, i, Rf_mkChar(driver_names[i]));
  }
  Rf_setAttrib(result, R_NamesSymbol, names);
  UNPROTECT(2);
  return result;
}

static vg_driver r_driver(SEXP name) {
  return r_position_of(name, driver_names, VG_DRIVER_COUNT, "backend");
}

SEXP call_gpu_obstacle(void) { return text_or_null(vg_gpu_obstacle()); }

// Why there is no list, or a list with a list for each device.
SEXP call_list_gpus(SEXP driver) {
  static const char *const types[] = {"other", "integrated", "discrete", "virtual", "software"};
  const gpu_listing *listings;
  int count;
  const char *problem = vg_gpu_list(r_driver(driver), &listings, &count);
  if (problem) return Rf_mkString(problem);
  SEXP all = PROTECT(Rf_allocVector(VECSXP, count));
  const char *fields[] = {"name", "type", "memory", "api_version", "driver", "unusable", ""};
  for (int i = 0; i < count; i++) {
    SEXP one = SET_VECTOR_ELT(all, i, Rf_mkNamed(VECSXP, fields));
    SET_VECTOR_ELT(one, 0, Rf_mkString(listings[i].name));
    SET_VECTOR_ELT(one, 1, Rf_mkString(types[listings[i].type]));
    SET_VECTOR_ELT(one, 2, Rf_ScalarReal(listings[i].memory));
    SET_VECTOR_ELT(one, 3, Rf_mkString(listings[i].api_version));
    SET_VECTOR_ELT(one, 4, Rf_mkString(listings[i].driver));
    SET_VECTOR_ELT(one, 5, text_or_null(listings[i].unusable));
  }
  UNPROTECT(1);
  return all;
}

static r_finalizer closing;

static void close_gpu(SEXP unused) {
  (void)unused;
  r_forget_finalizer(&closing);
  closing.reference = NULL;
  vg_gpu_close();
}

// The global environment is never collected, so the GPU stays open until an exit or an unload.
SEXP call_open_gpu(SEXP driver, SEXP place, SEXP cache_folder) {
  const char *problem = vg_gpu_open(r_driver(driver), Rf_asInteger(place) - 1,
                                    Rf_translateChar(Rf_asChar(cache_folder)));
  if (!problem && !closing.reference)
    r_add_last_finalizer(&closing, R_MakeWeakRefC(R_GlobalEnv, R_NilValue, close_gpu, TRUE));
  return text_or_null(problem);
}

// NULL, or the open device's driver and its place in that driver's list.
SEXP call_gpu_in_use(void) {
  vg_driver driver;
  const int place = vg_gpu_index(&driver);
  if (place < 0) return R_NilValue;
  SEXP result = PROTECT(Rf_mkNamed(VECSXP, (const char *[]){"backend", "place", ""}));
  SET_VECTOR_ELT(result, 0, Rf_mkString(driver_names[driver]));
  SET_VECTOR_ELT(result, 1, Rf_ScalarInteger(place + 1));
  UNPROTECT(1);
  return result;
}

// Three pairlists under construction: texts, limits, and for each fast path why it is off, or NA.
static SEXP report;

static void add_fact(int section, const char *name, SEXP value) {
  PROTECT(value);
  SEXP fact = SET_VECTOR_ELT(report, section, Rf_cons(value, VECTOR_ELT(report, section)));
  SET_TAG(fact, Rf_install(name));
  UNPROTECT(1);
}

static void add_text(const char *name, const char *value) { add_fact(0, name, Rf_mkString(value)); }
static void add_limit(const char *name, double value) { add_fact(1, name, Rf_ScalarReal(value)); }
static void add_fast_path(const char *name, bool on, const char *why_not) {
  add_fact(2, name, on ? Rf_ScalarString(NA_STRING) : Rf_mkString(why_not));
}

static const vg_backend *usable_backend(SEXP device) {
  const vg_backend *backend = vg_backends[r_device(device)];
  backend->admit(0);
  return backend;
}

SEXP call_describe_device(SEXP device) {
  report = PROTECT(Rf_allocVector(VECSXP, 3));
  add_limit("max_rank", VG_MAX_RANK);
  add_limit("max_elements", VG_MAX_ELEMENTS);
  usable_backend(device)->describe(&(vg_reporter){add_text, add_limit, add_fast_path});
  UNPROTECT(1);
  return report;
}

static bool gpu_in_reach(void) {
  vg_driver driver;
  return vg_gpu_index(&driver) >= 0 && !vg_gpu_obstacle();
}

SEXP call_synchronize(void) {
  if (gpu_in_reach()) vg_backends[VG_GPU]->synchronize();
  return R_NilValue;
}

static SEXP named_numbers(const char **names, const double *values) {
  SEXP list = PROTECT(Rf_mkNamed(VECSXP, names));
  for (int i = 0; i < LENGTH(list); i++)
    SET_VECTOR_ELT(list, i, Rf_ScalarReal(isnan(values[i]) ? NA_REAL : values[i]));
  UNPROTECT(1);
  return list;
}

SEXP call_memory_stats(SEXP device) {
  vg_memory_stats pool = vg_pool_stats(r_device(device));
  double values[] = {0, 0, pool.used, pool.cached, pool.peak, pool.allocations};
  usable_backend(device)->capacity(&values[0], &values[1]);
  const char *names[] = {"total", "free", "used", "cached", "peak", "allocations", ""};
  return named_numbers(names, values);
}

SEXP call_perf_stats(SEXP device, SEXP reset) {
  vg_perf_stats *s = usable_backend(device)->perf_stats();
  double values[] = {s->kernel_launches,   s->submissions,    s->bytes_to_device,
                     s->bytes_from_device, s->kernel_seconds, s->transfer_seconds};
  if (Rf_asLogical(reset) == TRUE) *s = (vg_perf_stats){0};
  const char *names[] = {"kernel_launches",
                         "submissions",
                         "bytes_to_device",
                         "bytes_from_device",
                         "kernel_seconds",
                         "transfer_seconds",
                         ""};
  return named_numbers(names, values);
}

SEXP call_empty_cache(void) {
  vg_pool_empty_cache(VG_CPU);
  if (gpu_in_reach()) vg_pool_empty_cache(VG_GPU);
  return R_NilValue;
}

SEXP call_threads(SEXP count) {
  int previous = vg_thread_count();
  if (count != R_NilValue) vg_set_thread_count(Rf_asInteger(count));
  return Rf_ScalarInteger(previous);
}

SEXP call_available_cores(void) { return Rf_ScalarInteger(vg_available_cores()); }

SEXP call_choose_kernels(SEXP widest) {
  vg_choose_kernels(CHAR(Rf_asChar(widest)));
  return R_NilValue;
}

// Of a steady clock.
SEXP call_seconds(void) { return Rf_ScalarReal(vg_seconds()); }
