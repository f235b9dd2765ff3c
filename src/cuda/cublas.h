// Large products of halves through cuBLASLt, which knows each GPU's newest instructions.
#ifndef VG_CUDA_CUBLAS_H
#define VG_CUDA_CUBLAS_H

#include "cuda/kernel.h"

// cublasLtMatmulHeuristicResult_t
typedef struct {
  uint64_t algorithm[8];
  size_t workspace_bytes;
  int status;
  float waves;
  int reserved[4];
} cublas_choice;

// Handles and descriptions are `void *`.
// clang-format off
#define CUBLAS_FUNCTIONS(X) \
  X(Create, (void **)) \
  X(Destroy, (void *)) \
  X(MatrixLayoutCreate, (void **, int, uint64_t, uint64_t, int64_t)) \
  X(MatrixLayoutSetAttribute, (void *, int, const void *, size_t)) \
  X(MatrixLayoutDestroy, (void *)) \
  X(MatmulDescCreate, (void **, int, int)) \
  X(MatmulDescSetAttribute, (void *, int, const void *, size_t)) \
  X(MatmulDescDestroy, (void *)) \
  X(MatmulPreferenceCreate, (void **)) \
  X(MatmulPreferenceSetAttribute, (void *, int, const void *, size_t)) \
  X(MatmulPreferenceDestroy, (void *)) \
  X(MatmulAlgoGetHeuristic, (void *, void *, void *, void *, void *, void *, void *, int, \
                             cublas_choice *, int *)) \
  X(Matmul, (void *, void *, const float *, cu_address, void *, cu_address, void *, const float *, \
             cu_address, void *, cu_address, void *, const void *, cu_address, size_t, cu_stream))
// clang-format on

enum { CUBLAS_F32 = 0, CUBLAS_F16 = 2, CUBLAS_BF16 = 14, CUBLAS_F32_SUMS = 68 };
// The attributes of a layout, then those of a product.
enum { CUBLAS_BATCH = 5, CUBLAS_BATCH_STRIDE = 6 };
enum { CUBLAS_FIRST_TRANSPOSE = 3, CUBLAS_EPILOGUE = 7, CUBLAS_BIAS = 8 };

// Returns NULL, or why there is none.
const char *cu_load_cublas(void);
gpu_status cu_prepare_product(const gpu_library_product *product, gpu_kernel *kernel,
                              size_t *workspace_bytes);
// These three need the context.
cu_result cu_start_product(const gpu_command *launch, cu_stream stream);
void cu_free_product(struct cu_product *product);
void cu_close_cublas(void);

static inline bool cu_is_library_product(const gpu_command *launch) {
  return ((const cu_kernel *)launch->launch.kernel->handle)->product != NULL;
}

#endif
