// Chooses among the compiled instruction sets at run time.
#include <math.h>
#include <stdio.h>
#include <string.h>

#ifdef __x86_64__
#include <cpuid.h>
#endif

#include "cpu/cpu.h"

typedef struct {
  const char *name;
  const vg_kernels *f32, *f64;
} instruction_set;

static const instruction_set sets[] = {
#ifdef __aarch64__
    {"neon", &vg_base_f32, &vg_base_f64},
#else
    {"portable", &vg_base_f32, &vg_base_f64},
#endif
#ifdef VG_HAS_X86_KERNELS
    {"avx2", &vg_avx2_f32, &vg_avx2_f64},
    {"avx512", &vg_avx512_f32, &vg_avx512_f64},
#endif
};

static int chosen;

static int widest_supported(void) {
#ifdef VG_HAS_X86_KERNELS
  if (!__builtin_cpu_supports("avx2") || !__builtin_cpu_supports("fma")) return 0;
  return __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512dq") ? 2 : 1;
#else
  return 0;
#endif
}

void vg_choose_kernels(const char *widest) {
  chosen = 0;
  while (chosen < widest_supported() && strcmp(sets[chosen].name, widest) != 0) chosen++;
}

const vg_kernels *vg_kernels_for(vg_dtype dtype) {
  return dtype == VG_F64 ? sets[chosen].f64 : sets[chosen].f32;
}

const char *vg_processor_name(void) {
#ifdef __x86_64__
  static char name[64];
  unsigned words[13] = {0}, *at = words;
  for (unsigned leaf = 0x80000002; leaf <= 0x80000004; leaf++, at += 4)
    __get_cpuid(leaf, at, at + 1, at + 2, at + 3);
  const char *model = (const char *)words + strspn((const char *)words, " ");
  int length = (int)strlen(model);
  while (length > 0 && model[length - 1] == ' ') length--;
  snprintf(name, sizeof name, "CPU (%.*s)", length, model);
  if (length > 0) return name;
#endif
  return "CPU";
}

void vg_describe_kernels(const vg_reporter *report) {
  report->text("instruction_set", sets[chosen].name);
  for (int i = 0; i < (int)(sizeof sets / sizeof *sets); i++) {
    const char *why_not = i < chosen                ? "a wider instruction set is in use"
                          : i <= widest_supported() ? "VULKGRAD_CPU_ISA rules it out"
                                                    : "the processor lacks it";
    report->fast_path(sets[i].name, i == chosen, why_not);
  }
#ifdef VG_NO_WIDE_VECTORS
  const char *unsafe = "this build could not work round GCC bug 54412. Install it without -flto";
  report->fast_path("avx2", false, unsafe);
  report->fast_path("avx512", false, unsafe);
#endif
}
