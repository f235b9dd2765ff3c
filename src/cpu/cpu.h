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

void vg_cpu_map(const vg_node *node);
void vg_cpu_gemm(const vg_node *node);
void vg_cpu_reduce(const vg_node *node);
void vg_cpu_softmax(const vg_node *node);
void vg_cpu_norm(const vg_node *node);
void vg_cpu_update(const vg_node *node);
void vg_cpu_gather(const vg_node *node);
void vg_cpu_scatter_add(const vg_node *node);
void vg_cpu_last_position(const vg_node *node);
void vg_cpu_random(const vg_node *node);
void vg_cpu_convolution(const vg_node *node);
void vg_cpu_pool(const vg_node *node);
void vg_cpu_layer_norm(const vg_node *node);
void vg_cpu_attention(const vg_node *node);
void vg_cpu_draw_streams(const vg_node *node);
void vg_cpu_count_matches(const vg_node *node);
// For a primitive whose kernels take no halves.
void vg_cpu_widened(void (*primitive)(const vg_node *), const vg_node *node);

// Memory for a product's packed operands. The calling thread reserves it for all the parts.
void vg_reserve_packing(int parts);
void *vg_packing_room(int part);

// Chooses the widest instruction set that the processor has, up to `widest` if that names one.
void vg_choose_kernels(const char *widest);
// "CPU", and the model if the processor tells it.
const char *vg_processor_name(void);
void vg_describe_kernels(const vg_reporter *report);

#endif
