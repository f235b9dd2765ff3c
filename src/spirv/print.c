#include <stdio.h>
#include <stdlib.h>

#include "spirv/printer.h"

enum { MATRIX, SHADER, FLOAT16 = 9, FLOAT64, INT64, INT16 = 22, INT8 = 39 };
enum {
  SUBGROUPS = 61,
  CLUSTERS = 67,
  QUADS,
  STORAGE_16 = 4433,
  STORAGE_8 = 4448,
  KEEPS_NAN = 4466
};

bool spv_has_capability(spv_language language, int capability) {
  switch (capability) {
  case MATRIX:
  case SHADER:
  case FLOAT16:
  case FLOAT64:
  case INT64:
  case INT16:
  case INT8:
  case STORAGE_16:
  case STORAGE_8:
  case KEEPS_NAN: return true;
  case CLUSTERS:
  case QUADS: return language == SPV_CUDA;
  default: return capability >= SUBGROUPS && capability < CLUSTERS;
  }
}

// OpenCL has no subgroups on most devices, so there each thread is one.
uint32_t spv_subgroup_size(spv_language language) { return language == SPV_CUDA ? 32 : 1; }

static char *print(spv_printer *p) {
  static const spv_type nothing = {.op = OpTypeVoid};
  spv_ref no_scalars;
  if (p->request->binding_count < 0 || p->request->binding_count > SPV_MOST_BINDINGS)
    spv_fail(p, "it has more than %d bindings", SPV_MOST_BINDINGS);
  SPV_PUSH(p, p->nodes, (spv_node){0});
  SPV_RESERVE(p, p->cells, 1);
  SPV_RESERVE(p, p->operands, 1);
  spv_read_module(p);
  spv_moment start = spv_now(p);
  // A run may find that a variable needs memory.
  do {
    p->must_restart = false;
    spv_go_back(p, &start);
    spv_start_globals(p);
    spv_call(p, p->entry, (spv_value){&nothing, &no_scalars});
  } while (p->must_restart);
  p->running_op = 0;
  return spv_write(p);
}

static char *print_or_null(spv_printer *p) {
  if (setjmp(p->failure)) return NULL;
  return print(p);
}

char *spv_print(const spv_request *request, char *problem, size_t room) {
  spv_printer *p = calloc(1, sizeof *p);
  if (!p) {
    snprintf(problem, room, "there is not enough memory to translate it");
    return NULL;
  }
  p->request = request;
  p->problem = problem;
  p->room = room;
  p->is_users = request->binding_count > 0;
  char *text = print_or_null(p);
  spv_free_all(p);
  free(p);
  return text;
}
