#include "gpu/cache_file.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

typedef struct {
  char tag[8];
  uint64_t bytes, checksum;
} header;

static const char tag[8] = "vgpipe2";

uint64_t gpu_checksum(uint64_t seed, const void *data, size_t bytes) {
  uint64_t sum = seed + bytes;
  for (size_t at = 0; at < bytes; at += 8) {
    uint64_t word = 0;
    if (at + 8 <= bytes) {
      memcpy(&word, (const char *)data + at, 8);
    } else {
      memcpy(&word, (const char *)data + at, bytes - at);
    }
    sum = (sum ^ word) * 0x9e3779b97f4a7c15U;
    sum ^= sum >> 32;
  }
  return sum;
}

void *gpu_cache_file_read(const char *path, size_t *bytes) {
  *bytes = 0;
  FILE *file = fopen(path, "rb");
  if (!file) return NULL;
  header head;
  bool sound = fread(&head, sizeof head, 1, file) == 1 && memcmp(head.tag, tag, sizeof tag) == 0 &&
               head.bytes > 0 && head.bytes <= GPU_MAX_CACHE_BYTES;
  void *data = sound ? malloc(head.bytes) : NULL;
  sound = data && fread(data, head.bytes, 1, file) == 1 &&
          gpu_checksum(0, data, head.bytes) == head.checksum;
  fclose(file);
  if (!sound) {
    free(data);
    return NULL;
  }
  *bytes = head.bytes;
  return data;
}

void gpu_cache_file_write(const char *path, const void *data, size_t bytes) {
  char temporary[4200];
  snprintf(temporary, sizeof temporary, "%s.%ld.tmp", path, (long)getpid());
  FILE *file = fopen(temporary, "wb");
  if (!file) return;
  header head = {.bytes = bytes, .checksum = gpu_checksum(0, data, bytes)};
  memcpy(head.tag, tag, sizeof tag);
  bool written = fwrite(&head, sizeof head, 1, file) == 1 && fwrite(data, bytes, 1, file) == 1;
  written = fclose(file) == 0 && written;
#ifdef _WIN32
  if (written) remove(path);
#endif
  if (!written || rename(temporary, path) != 0) remove(temporary);
}
