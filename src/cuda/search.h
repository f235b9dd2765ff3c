// Where the CUDA toolkit, conda and pip put NVRTC and cuBLASLt.
#ifndef VG_CUDA_SEARCH_H
#define VG_CUDA_SEARCH_H

#include <stdbool.h>

#define CU_MAX_PATH 1024

// Gets a file that exists, or a bare name for the system's loader. True ends the search.
typedef bool cu_visitor(const char *path, void *state);

// Visits the likeliest places first, and in each the given major version first. If VULKGRAD_NVRTC
// names a file or a folder, that is the only place.
void cu_search_for_nvrtc(int major, cu_visitor *visit, void *state);
// Likewise, but with no version past the given one, and no variable.
void cu_search_for_cublas(int major, cu_visitor *visit, void *state);

// Loads the library that this NVRTC will ask the loader for by name. False if there is none.
bool cu_load_nvrtc_builtins(const char *nvrtc_path, int major, int minor);

#endif
