// The CPU's primitives: each shares a node among threads and calls the kernels.
#ifndef VG_CPU_H
#define VG_CPU_H

#include "core/backend.h"
#include "cpu/kernels.h"
#include "cpu/threads.h"

// The elements of light work that pay for handing a part to another thread.
#define VG_ELEMENTS_PER_PART 32768.0
// And the multiply-adds that do.
#define VG_PRODUCTS_PER_PART 400e3

#define PRIMITIVE(NAME, name, op, cpu, gpu) void vg_cpu_##cpu(const vg_node *node);
#include "core/primitives.def"
#undef PRIMITIVE
// For a primitive whose kernels take no halves.
void vg_cpu_widened(void (*primitive)(const vg_node *), const vg_node *node);

// Runs a product if it is in f64, has one column or row, and suits the kernels for that.
bool vg_cpu_gemv(const vg_node *node);

// Memory for a product's packed operands. The calling thread reserves it for all the parts.
void vg_reserve_packing(int parts);
void *vg_packing_room(int part);
// That, and beside it a room of any size for each part.
typedef struct {
  char *large; // null if the lanes' own memory will do
  int64_t bytes;
} vg_rooms;
vg_rooms vg_reserve_rooms(int parts, int64_t bytes);
void *vg_room_of(vg_rooms rooms, int part);

// For fresh memory that a map will soon fill: has the system map it, and brings what fits into the
// caches of the threads that will. It spoils the contents.
void vg_warm_up(char *start, size_t bytes);

// Chooses the widest instruction set that the processor has, up to `widest` if that names one.
void vg_choose_kernels(const char *widest);
// "CPU", and the model if the processor tells it.
const char *vg_processor_name(void);
void vg_describe_kernels(const vg_reporter *report);

#endif
