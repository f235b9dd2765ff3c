// What the lowerings of matrix products and convolutions share. The choice of kernel depends on the
// extents and the factors' dtype alone, so the order of each sum, and with it every bit of the
// result, is the same for any layout or finishing program.
#ifndef VG_GPU_PRODUCT_H
#define VG_GPU_PRODUCT_H

#include "gpu/tiling.h"

typedef struct {
  gpu_variant variant;
  uint32_t k_part, group_count;
  vg_tensor target; // the node's output, or room for the parts of a cut sum
  int64_t parts;
  double cost;
} gpu_product_launch;

// The node's operands are the output, two factors and the extras. Fills in `constants`.
gpu_product_launch gpu_prepare_product(gpu_work *work, const vg_node *node,
                                       const gpu_product *product, float *constants);
// The second half of that, for a launch that has its variant, parts and cost.
void gpu_aim_product(gpu_work *work, const vg_node *node, vg_dtype factors,
                     gpu_product_launch *launch, float *constants);
// Gives the variant the node's program and extras, and fills in `constants`.
void gpu_set_finish(gpu_variant *variant, const vg_node *node, float *constants);
// Adds a convolution's launch, and what joins the parts of a cut sum.
void gpu_launch_product(gpu_work *work, const vg_node *node, const gpu_product_launch *launch,
                        const void *arguments, size_t bytes);

#endif
