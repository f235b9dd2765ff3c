// Checks ids against their range. On the GPU it does so without a read wherever it can, from the
// range seen when the values were uploaded.
#ifndef VG_IDS_H
#define VG_IDS_H

#include "core/node.h"

// The dtype holds every whole number up to this one.
double vg_largest_exact(vg_dtype dtype);
void vg_check_id(double value, const vg_id_rule *rule);
// Whether what is known of a GPU tensor shows that it obeys the rule.
bool vg_ids_surely_valid(const vg_tensor *ids, const vg_id_rule *rule);
// `ids` must be dense.
void vg_enforce_ids(const vg_tensor *ids, const vg_id_rule *rule);

// Added to a score of attention, this or less hides a key.
#define VG_HIDING_SCORE (-100)
// Whether it is known to hold such numbers, and otherwise only zeros.
bool vg_is_additive_mask(const vg_tensor *x);

vg_id_range vg_scan_ids(const vg_tensor *host);
// What is still known after a conversion.
vg_id_range vg_ids_as(vg_id_range range, vg_dtype dtype);
// Updates what is known of the node's outputs.
void vg_track_ids(const vg_node *node);

#endif
