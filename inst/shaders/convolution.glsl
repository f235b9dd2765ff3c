// A convolution and its two gradients as products. One factor is the unfolded image, which is never
// stored: its element at (pixel, tap) is read from the image itself. A pixel is a place in the grid
// of any sample, and a tap a place in the kernel of any channel of one group.
//   FORWARD    [pixels, channels out] = unfolded x, times the weights
//   TO_INPUT   [pixels, channels in]  = unfolded gradient, times the weights turned
//   TO_WEIGHT  [taps, channels out]   = unfolded x turned, times the gradient
#include "product.glsl"

const uint FORWARD = 0, TO_INPUT = 1, TO_WEIGHT = 2;
layout(constant_id = 35) const uint FORM = FORWARD;
layout(constant_id = 36) const uint KERNEL_X = 1;
layout(constant_id = 37) const uint KERNEL_Y = 1;
layout(constant_id = 38) const uint STRIDE_X = 1;
layout(constant_id = 39) const uint STRIDE_Y = 1;
const uint KERNEL_AREA = KERNEL_X * KERNEL_Y;

layout(push_constant) uniform Arguments {
  uvec2 out_address, image_address, b_address, bias_address;
  uvec2 image_size, padding, dilation;
  uvec2 grid_width, grid_area; // divisors
  uint m, n, k, k_part, group_count;
  uint groups, image_channels; // channels in each group
  float constants[4];
  FIRST_GROUP;
} p;

uint channel_group;
uvec2 out_base, image_base, b_base;

bool locate_tile() {
  uint rest = p.first_group + group_index();
  if (rest >= p.group_count) return false;
  uint tiles_m = (p.m + TILE_M - 1) / TILE_M, tiles_n = (p.n + TILE_N - 1) / TILE_N;
  first_row = rest % tiles_m * TILE_M;
  rest /= tiles_m;
  first_column = rest % tiles_n * TILE_N;
  rest /= tiles_n;
  channel_group = rest % p.groups;
  k_begin = rest / p.groups * p.k_part;
  k_end = min(p.k, k_begin + p.k_part);
  uint planes = channel_group * p.n * p.grid_area.x;
  uint image_planes = channel_group * p.image_channels * p.image_size.x * p.image_size.y;
  image_base = advanced_by(p.image_address, FACTOR_TYPE, image_planes);
  b_base =
      advanced_by(p.b_address, FACTOR_TYPE, FORM == TO_WEIGHT ? planes : channel_group * p.n * p.k);
  // Each part of a cut sum has a whole output of its own.
  uint first = FORM == TO_WEIGHT ? rest * p.m * p.n : (rest - channel_group) * p.m * p.n + planes;
  out_base = advanced_by(p.out_address, OUT_TYPE, first);
  return true;
}

float unfolded(uint pixel, uint tap) {
  uint image = divided(pixel, p.grid_area), spot = pixel - image * p.grid_area.x;
  uint y = divided(spot, p.grid_width), channel = tap / KERNEL_AREA;
  uvec2 place = uvec2(spot - y * p.grid_width.x, y), stride = uvec2(STRIDE_X, STRIDE_Y);
  uvec2 reach = uvec2(tap % KERNEL_X, tap % KERNEL_AREA / KERNEL_X) * p.dilation - p.padding;
  // A place before the image wraps round to one past it.
  place = FORM == TO_INPUT ? place - reach : place * stride + reach;
  bool present = true;
  if (FORM == TO_INPUT) {
    present = place % stride == uvec2(0) && (place.x | place.y) < 0x80000000u;
    place /= stride;
  }
  present = present && all(lessThan(place, p.image_size));
  uint area = p.image_size.x * p.image_size.y;
  uint at = image * (p.groups * p.image_channels * area) + channel * area +
            place.y * p.image_size.x + place.x;
  return mix(0.0, load_one(image_base, FACTOR_TYPE, present ? at : 0), present);
}

uint within_sum(uint k, uint run, bool inside) { return inside ? k : min(k, k_end - run); }

vec4 fetch_a(uint row, uint start, uint k, bool inside) {
  vec4 value;
  [[unroll]] for (uint i = 0; i < 4; i++) {
    uint along = within_sum(start + k + (FORM == TO_WEIGHT ? i : 0), 1, inside);
    value[i] = FORM == TO_WEIGHT ? unfolded(along, min(row, p.m - 1))
                                 : unfolded(min(row + i, p.m - 1), along);
  }
  return value;
}

// Where a pixel of one of this group's channels lies in a tensor of the grid's size.
uint planar(uint pixel, uint channel) {
  uint image = divided(pixel, p.grid_area);
  return pixel + (image * (p.groups * p.n - 1) + channel) * p.grid_area.x;
}

vec4 fetch_b(uint column, uint start, uint k, bool inside) {
  if (FORM == FORWARD) return fetch_plain(b_base, p.k, true, B_RUN, p.n, column, start, k, inside);
  column = min(column, p.n - 1);
  if (B_RUN >= 4)
    return load_quad(b_base, FACTOR_TYPE, planar(within_sum(start + k, 4, inside), column) / 4);
  uvec4 at;
  [[unroll]] for (uint i = 0; i < 4; i++) {
    uint along = within_sum(start + k + i, 1, inside);
    at[i] = FORM == TO_WEIGHT
                ? planar(along, column)
                : along % KERNEL_AREA + (along / KERNEL_AREA * p.n + column) * KERNEL_AREA;
  }
  return load_lanes(b_base, FACTOR_TYPE, at);
}

Octet fetch_octet_a(uint row, uint start, uint k, bool inside) {
  return JOINED_OCTET(fetch_a, A_ALONG_K, row, start, k, inside);
}

Octet fetch_octet_b(uint column, uint start, uint k, bool inside) {
  if (B_RUN < 8) return JOINED_OCTET(fetch_b, true, column, start, k, inside);
  uint at = FORM == FORWARD ? run_place(p.k, true, 8, p.n, column, start, k, inside)
                            : planar(within_sum(start + k, 8, inside), min(column, p.n - 1)) / 8;
  return whole_octet(Octets(b_base).at[at]);
}

vec4 load_extra(uint extra, uint row, uint column) {
  return vec4(load_one(p.bias_address, TYPES >> 6 & 7, channel_group * p.n + min(column, p.n - 1)));
}

void store_rows(uint row, uint column, vec4 value) {
  if (row >= p.m || column >= p.n) return;
  if (FORM == TO_WEIGHT) {
    store_column(out_base, column * p.m, row, p.m, value);
  } else if (OUT_ALIGNED) {
    store_quad(out_base, OUT_TYPE, planar(row, column) / 4, value);
  } else {
    [[dont_unroll]] for (uint i = row; i < min(row + 4 * ROW_STEP, p.m); i += ROW_STEP) {
      store_one(out_base, OUT_TYPE, planar(i, column), value.x);
      value = value.yzww;
    }
  }
}
