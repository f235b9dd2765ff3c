#include "cuda/cublas.h"

#include <stdlib.h>
#include <string.h>

#include "core/library.h"

#define MOST_WORKSPACE_BYTES ((uint64_t)32 << 20)

enum { ALLOCATION_FAILED = 3, ADDS_BIAS = 4 };
// What a preference sets.
enum { WORKSPACE_LIMIT = 1, REDUCTIONS = 3, FIRST_ALIGNMENT = 5 };
// The other ways to join a cut sum round its parts to halves.
enum { REDUCTION_IN_F32 = 2 };

static struct {
#define X(name, parameters) int(*name) parameters;
  CUBLAS_FUNCTIONS(X)
#undef X
  void *handle;
} lt;

typedef struct cu_product {
  void *description, *layout[3]; // of the factors and the result
  cublas_choice choice;
  bool has_bias;
} cu_product;

static bool open_library(const char *path, void *unused) {
  (void)unused;
  void *library = vg_open_library(path);
  if (!library) return false;
#define X(name, parameters)                                                                        \
  lt.name = (int(*) parameters)vg_find_function(library, "cublasLt" #name);                        \
  if (!lt.name) return false;
  CUBLAS_FUNCTIONS(X)
#undef X
  if (lt.Create(&lt.handle)) lt.handle = NULL;
  return lt.handle != NULL;
}

const char *cu_load_cublas(void) {
  if (!lt.handle && !cu_enter()) {
    cu_search_for_cublas(CU_MAJOR(cu.version), open_library, NULL);
    cu_leave(0);
  }
  return lt.handle ? NULL : "cuBLASLt was not found; it comes with CUDA's toolkit and with PyTorch";
}

void cu_close_cublas(void) {
  if (lt.handle) lt.Destroy(lt.handle);
  lt.handle = NULL;
}

static int describe_matrices(void **layout, int type, int64_t rows, int64_t columns, int64_t lead,
                             int32_t batch, int64_t batch_stride) {
  int status = lt.MatrixLayoutCreate(layout, type, rows, columns, lead);
  if (status || batch == 1) return status;
  status = lt.MatrixLayoutSetAttribute(*layout, CUBLAS_BATCH, &batch, sizeof batch);
  return status ? status
                : lt.MatrixLayoutSetAttribute(*layout, CUBLAS_BATCH_STRIDE, &batch_stride,
                                              sizeof batch_stride);
}

static int set_bias(const cu_product *made, uint64_t address) {
  return lt.MatmulDescSetAttribute(made->description, CUBLAS_BIAS, &address, sizeof address);
}

static int describe(const gpu_library_product *p, cu_product *made) {
  const int half = p->are_bf16 ? CUBLAS_BF16 : CUBLAS_F16;
  const int64_t extent[3] = {p->m, p->k, p->n};
  int status = lt.MatmulDescCreate(&made->description, CUBLAS_F32_SUMS, CUBLAS_F32);
  for (int i = 0; i < 2 && !status; i++) {
    const int32_t turned = (int32_t)p->factor[i].is_transposed;
    status = describe_matrices(&made->layout[i], half, extent[i + turned], extent[i + !turned],
                               p->factor[i].lead, (int32_t)p->batch, p->factor[i].batch_stride);
    if (status) break;
    status = lt.MatmulDescSetAttribute(made->description, CUBLAS_FIRST_TRANSPOSE + i, &turned,
                                       sizeof turned);
  }
  if (status) return status;
  status = describe_matrices(&made->layout[2], p->gives_f32 ? CUBLAS_F32 : half, p->m, p->n, p->m,
                             (int32_t)p->batch, p->m * p->n);
  if (status || !p->has_bias) return status;
  const uint32_t epilogue = ADDS_BIAS;
  status =
      lt.MatmulDescSetAttribute(made->description, CUBLAS_EPILOGUE, &epilogue, sizeof epilogue);
  // The choice looks only at this address's alignment.
  return status ? status : set_bias(made, 16);
}

// It goes by the shapes alone, so results repeat.
static bool choose(cu_product *made) {
  void *wishes = NULL;
  if (lt.MatmulPreferenceCreate(&wishes)) return false;
  const uint64_t limit = MOST_WORKSPACE_BYTES;
  const uint32_t reductions = REDUCTION_IN_F32, alignment = 16;
  int found = 0;
  bool is_set =
      !lt.MatmulPreferenceSetAttribute(wishes, WORKSPACE_LIMIT, &limit, sizeof limit) &&
      !lt.MatmulPreferenceSetAttribute(wishes, REDUCTIONS, &reductions, sizeof reductions);
  for (int i = 0; i < 4 && is_set; i++) {
    is_set =
        !lt.MatmulPreferenceSetAttribute(wishes, FIRST_ALIGNMENT + i, &alignment, sizeof alignment);
  }
  is_set = is_set && !lt.MatmulAlgoGetHeuristic(lt.handle, made->description, made->layout[0],
                                                made->layout[1], made->layout[2], made->layout[2],
                                                wishes, 1, &made->choice, &found);
  lt.MatmulPreferenceDestroy(wishes);
  return is_set && found > 0;
}

void cu_free_product(cu_product *product) {
  if (!product) return;
  for (int i = 0; i < 3; i++) {
    if (product->layout[i]) lt.MatrixLayoutDestroy(product->layout[i]);
  }
  if (product->description) lt.MatmulDescDestroy(product->description);
  free(product);
}

gpu_status cu_prepare_product(const gpu_library_product *product, gpu_kernel *kernel,
                              size_t *workspace_bytes) {
  cu_result result = cu_enter();
  if (result) return cu_status(result);
  cu_kernel *handle = malloc(sizeof *handle);
  cu_product *made = calloc(1, sizeof *made);
  if (!handle || !made) {
    result = CU_OUT_OF_MEMORY;
  } else if (describe(product, made) || !choose(made)) {
    result = CU_NOT_SUPPORTED;
  }
  if (result) {
    cu_free_product(made);
    free(handle);
    return cu_leave(result);
  }
  made->has_bias = product->has_bias;
  *handle = (cu_kernel){.product = made};
  kernel->handle = handle;
  *workspace_bytes = made->choice.workspace_bytes;
  return cu_leave(0);
}

cu_result cu_start_product(const gpu_command *launch, cu_stream stream) {
  const cu_product *p = ((const cu_kernel *)launch->launch.kernel->handle)->product;
  gpu_library_arguments at;
  memcpy(&at, launch->launch.words, sizeof at);
  const float one = 1, zero = 0;
  int status = p->has_bias ? set_bias(p, at.bias) : 0;
  if (!status) {
    status = lt.Matmul(lt.handle, p->description, &one, at.factor[0], p->layout[0], at.factor[1],
                       p->layout[1], &zero, at.result, p->layout[2], at.result, p->layout[2],
                       p->choice.algorithm, at.workspace, p->choice.workspace_bytes, stream);
  }
  return !status ? 0 : status == ALLOCATION_FAILED ? CU_OUT_OF_MEMORY : CU_NOT_SUPPORTED;
}
