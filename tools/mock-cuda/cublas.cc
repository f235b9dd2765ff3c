// The mock cuBLASLt: plain loops, with the real one's demands on alignment. This makes it fake:
//   MOCK_CUBLAS_REFUSES=1  it has no kernel for any product
#include <map>
#include <math.h>
#include <string.h>

#include "driver.h"

extern "C" {
#include "cuda/cublas.h"
#define X(name, parameters) int cublasLt##name parameters;
CUBLAS_FUNCTIONS(X)
#undef X
}

namespace {

enum { INVALID = 7, WORKSPACE_BYTES = 1000 };

struct description {
  int type;
  int64_t rows, columns, lead;
  std::map<int, int64_t> attributes;

  int64_t operator[](int which) const { return attributes.count(which) ? attributes.at(which) : 0; }

  char *place(cu_address base, int64_t row, int64_t column, int64_t matrix) const {
    const int64_t at = row + column * lead + matrix * (*this)[CUBLAS_BATCH_STRIDE];
    return (char *)base + at * (type == CUBLAS_F32 ? 4 : 2);
  }

  float load(const char *at) const {
    if (type == CUBLAS_F16) return *(const _Float16 *)at;
    const uint32_t bits = type == CUBLAS_F32 ? *(const uint32_t *)at : *(const uint16_t *)at << 16;
    float value;
    return memcpy(&value, &bits, 4), value;
  }

  void store(char *at, float value) const {
    uint32_t bits;
    memcpy(&bits, &value, 4);
    if (type == CUBLAS_F32) *(float *)at = value;
    if (type == CUBLAS_F16) *(_Float16 *)at = value;
    if (type == CUBLAS_BF16)
      *(uint16_t *)at = isnan(value) ? 0x7fff : (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
  }
};

const description &described(void *handle) { return *(description *)handle; }
int create(void **handle, description value = {}) { return *handle = new description(value), 0; }
int destroy(void *handle) { return delete (description *)handle, 0; }

int set(void *handle, int which, const void *value, size_t bytes) {
  ((description *)handle)->attributes[which] =
      bytes == 4 ? *(const int32_t *)value : *(const int64_t *)value;
  return 0;
}

} // namespace

int cublasLtCreate(void **handle) { return context_error() ? INVALID : create(handle); }
int cublasLtDestroy(void *handle) { return destroy(handle); }
int cublasLtMatrixLayoutDestroy(void *handle) { return destroy(handle); }
int cublasLtMatmulDescDestroy(void *handle) { return destroy(handle); }
int cublasLtMatmulPreferenceDestroy(void *handle) { return destroy(handle); }
int cublasLtMatmulPreferenceCreate(void **handle) { return create(handle); }

int cublasLtMatmulDescCreate(void **handle, int sums, int scale) {
  return sums == CUBLAS_F32_SUMS && scale == CUBLAS_F32 ? create(handle) : INVALID;
}

int cublasLtMatrixLayoutCreate(void **handle, int type, uint64_t rows, uint64_t columns,
                               int64_t lead) {
  if (lead % 8 || lead < int64_t(rows)) return INVALID;
  return create(handle, {type, int64_t(rows), int64_t(columns), lead, {}});
}

int cublasLtMatrixLayoutSetAttribute(void *handle, int which, const void *value, size_t bytes) {
  return set(handle, which, value, bytes);
}
int cublasLtMatmulDescSetAttribute(void *handle, int which, const void *value, size_t bytes) {
  return set(handle, which, value, bytes);
}
int cublasLtMatmulPreferenceSetAttribute(void *handle, int which, const void *value, size_t bytes) {
  return set(handle, which, value, bytes);
}

int cublasLtMatmulAlgoGetHeuristic(void *, void *, void *, void *, void *, void *, void *, int,
                                   cublas_choice *choice, int *count) {
  choice->workspace_bytes = WORKSPACE_BYTES;
  return *count = !setting("MOCK_CUBLAS_REFUSES", 0), 0;
}

int cublasLtMatmul(void *, void *operation, const float *alpha, cu_address a, void *a_layout,
                   cu_address b, void *b_layout, const float *beta, cu_address, void *,
                   cu_address out, void *out_layout, const void *, cu_address workspace,
                   size_t workspace_bytes, cu_stream stream) {
  const description op = described(operation), x = described(a_layout), y = described(b_layout),
                    z = described(out_layout);
  const bool turns_a = op[CUBLAS_FIRST_TRANSPOSE], turns_b = op[CUBLAS_FIRST_TRANSPOSE + 1];
  const int64_t terms = turns_a ? x.rows : x.columns;
  const cu_address bias = op[CUBLAS_EPILOGUE] ? op[CUBLAS_BIAS] : 0;
  if (*alpha != 1 || *beta != 0 || (a | b | out | bias) % 16 || workspace % 256 ||
      workspace_bytes < WORKSPACE_BYTES || terms != (turns_b ? y.columns : y.rows) ||
      z.rows != (turns_a ? x.columns : x.rows) || z.columns != (turns_b ? y.rows : y.columns))
    return INVALID;
  const auto work = [=] {
    memset((void *)workspace, 0xff, WORKSPACE_BYTES);
    for (int64_t at = 0; at < z.rows * z.columns * std::max<int64_t>(z[CUBLAS_BATCH], 1); at++) {
      const int64_t i = at % z.rows, j = at / z.rows % z.columns, matrix = at / z.rows / z.columns;
      float sum = 0;
      for (int64_t k = 0; k < terms; k++) {
        sum += x.load(turns_a ? x.place(a, k, i, matrix) : x.place(a, i, k, matrix)) *
               y.load(turns_b ? y.place(b, j, k, matrix) : y.place(b, k, j, matrix));
      }
      z.store(z.place(out, i, j, matrix), bias ? sum + z.load(z.place(bias, i, 0, 0)) : sum);
    }
  };
  return start_library_work(work, stream) ? INVALID : 0;
}
