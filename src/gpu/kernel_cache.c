#include "gpu/kernel_cache.h"

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "gpu/cache_file.h"

// The file is a row of these, each padded to eight bytes, the newest first.
typedef struct {
  uint64_t key, size;
  char binary[];
} entry;

static char path[4096];
static gpu_bytes loaded, added;
static pthread_mutex_t adding = PTHREAD_MUTEX_INITIALIZER;

static size_t footprint(size_t size) { return sizeof(entry) + (size + 7) / 8 * 8; }

// NULL past the last whole one.
static entry *entry_at(gpu_bytes row, size_t offset) {
  if (offset + sizeof(entry) > row.size) return NULL;
  entry *e = (entry *)((char *)row.data + offset);
  return e->size <= row.size && footprint(e->size) <= row.size - offset ? e : NULL;
}

static entry *find(gpu_bytes row, uint64_t key) {
  entry *e = entry_at(row, 0);
  for (size_t offset = 0; e && e->key != key; e = entry_at(row, offset))
    offset += footprint(e->size);
  return e;
}

// The row has room for GPU_MAX_CACHE_BYTES.
static void append(gpu_bytes *row, uint64_t key, const void *binary, size_t size) {
  if (footprint(size) > GPU_MAX_CACHE_BYTES - row->size || find(*row, key)) return;
  entry *e = (entry *)((char *)row->data + row->size);
  e->key = key;
  e->size = size;
  memcpy(e->binary, binary, size);
  row->size += footprint(size);
}

static uint64_t with_text(uint64_t sum, const char *text) {
  return gpu_checksum(sum, text, strlen(text));
}

void gpu_kernel_cache_open(const char *folder) {
  const int length = snprintf(path, sizeof path, "%s/pipelines-%s-%08x.bin", folder,
                              gpu.driver->name, (unsigned)with_text(0, gpu.listing->name));
  if (folder[0] == '\0' || gpu.has.why_no_binaries || length < 0 || (size_t)length >= sizeof path)
    path[0] = '\0';
  loaded.data = gpu_cache_file_read(path, &loaded.size);
}

bool gpu_kernel_cache_is_saved(void) { return path[0] != '\0'; }

// The file is read again, since another process may have added to it. The oldest entries fall out.
static void save(void) {
  free(loaded.data);
  loaded.data = gpu_cache_file_read(path, &loaded.size);
  const entry *e;
  for (size_t offset = 0; (e = entry_at(loaded, offset)); offset += footprint(e->size))
    append(&added, e->key, e->binary, e->size);
  gpu_cache_file_write(path, added.data, added.size);
}

void gpu_kernel_cache_close(void) {
  if (added.size > 0 && !gpu.lost) save();
  free(loaded.data);
  free(added.data);
  loaded = added = (gpu_bytes){0};
}

uint64_t gpu_kernel_key(const gpu_source *source) {
  uint64_t key = with_text(with_text(0, gpu.listing->driver), gpu.has.compiler);
  if (source->text) return with_text(key, source->text);
  key = gpu_checksum(key, source->words, source->word_count * sizeof(uint32_t));
  return gpu_checksum(key, source->constants, source->constant_count * sizeof(uint32_t));
}

gpu_bytes gpu_cached_kernel(uint64_t key) {
  entry *e = find(loaded, key);
  return e ? (gpu_bytes){e->binary, e->size} : (gpu_bytes){0};
}

void gpu_cache_kernel(uint64_t key, gpu_bytes binary) {
  pthread_mutex_lock(&adding);
  if (!added.data && gpu_kernel_cache_is_saved()) added.data = calloc(1, GPU_MAX_CACHE_BYTES);
  if (added.data) append(&added, key, binary.data, binary.size);
  pthread_mutex_unlock(&adding);
  free(binary.data);
}
