// Estimates the time of each way to tile a convolution for halo.glsl, and takes the least.
#include "gpu/halo.h"

#include <math.h>

#include "gpu/tiling.h"

#define MOST_TAPS_OF_AXIS 9
#define MOST_SUMS 144    // of a thread
#define MOST_FETCHED 128 // likewise
#define SPARE_REGISTERS 24
#define REGISTERS_OF_UNIT 65536
#define LONGEST_PART (1 << 20) // terms

// In clocks of an H100's multiprocessor, whose groups' loads, products and stores hardly overlap.
#define LOAD_TIME (3.5 / 32)  // of a half
#define COPY_TIME (1.0 / 8)   // of an octet of weights
#define STORE_TIME (6.0 / 32) // of a sum
#define CHUNK_TIME 150.0      // for its barriers
#define LATENCY 900.0         // of a chunk
#define LONE_SLOWDOWN 1.35
#define JOIN_TIME 5000.0 // of the parts, and for each of their numbers
#define JOIN_TIME_EACH 0.0026

typedef struct {
  gpu_halo tiled;
  double time;
} choice;

// Lines that follow each other share the zeros between them.
static void tile_axis(gpu_axis *a, bool shares) {
  const int64_t phases = vg_ceil_div(a->size, a->step);
  if (!shares || (a->step > 1 && (a->dilation > 1 || phases > MOST_TAPS_OF_AXIS))) {
    a->taps = 1;
  } else {
    a->taps = vg_ceil_div(phases, vg_ceil_div(phases, MOST_TAPS_OF_AXIS));
  }
  a->passes = a->step > 1 && a->taps > 1 ? a->step : vg_ceil_div(a->size, a->taps);
  a->padded = a->grid + (a->taps - 1) * a->dilation;
  if (a->passes > 1 || a->step > 1) return;
  const int64_t after = a->padded - a->before - a->image;
  a->padded = vg_max(a->grid, a->padded - vg_max(0, vg_min(a->before, after)));
}

static int64_t taps_of(const gpu_halo *h) { return h->axis[0].taps * h->axis[1].taps; }

// The narrowest of as few tiles as there can be.
static int64_t even_tile(int64_t extent, int64_t most, int64_t unit) {
  return vg_round_up(vg_ceil_div(extent, vg_ceil_div(extent, vg_max(unit, most / unit * unit))),
                     unit);
}

// Of one fragment's depth. Warpgroups with few columns wait for shared memory.
static double product_time(const gpu_halo *h) {
  const double blocks = (double)h->tile_m / HALO_BLOCK_ROWS, each = (double)h->tile_n / 2;
  if (!h->by_warpgroups) return 1.5 * blocks * each;
  return blocks * fmax(each, h->of_weights ? 8 : 16 + each / 2);
}

static double chunk_time(const gpu_halo *h) {
  const int64_t taps = taps_of(h), width = h->of_weights ? h->tile_n : h->tile_k;
  const double image = LOAD_TIME * (double)(h->span * vg_min(width, h->channels));
  const double other = h->of_weights
                           ? LOAD_TIME * (double)(h->tile_k * vg_min(h->tile_m, h->columns))
                           : COPY_TIME * (double)(taps * h->tile_k * gpu_halo_pitch(h));
  // A pass over an image skips the taps that the window lacks.
  const gpu_axis *x = h->axis, *y = x + 1;
  const double used =
      h->of_weights ? (double)taps : (double)(x->size * y->size) / (double)(x->passes * y->passes);
  return CHUNK_TIME + image + other + product_time(h) * used * (double)h->tile_k / HALO_FRAGMENT;
}

// Of a chunk for each of so many groups side by side.
static double round_time(double busy, int64_t groups) {
  return groups > 0 ? fmax((double)groups * busy, LONE_SLOWDOWN * busy + LATENCY) : 0;
}

static double estimate(const gpu_halo *h) {
  const int64_t groups = vg_ceil_div(h->tiles * h->parts, GPU_MULTIPROCESSORS);
  const int64_t sums = h->tile_m * h->tile_n * (h->of_weights ? taps_of(h) : 1);
  const int64_t rounds = groups / h->resident;
  const double busy = chunk_time(h);
  const double each =
      (double)rounds * round_time(busy, h->resident) + round_time(busy, groups % h->resident);
  const double join = JOIN_TIME + JOIN_TIME_EACH * (double)(h->parts * h->result_count);
  return each * (double)vg_ceil_div(h->chunks, h->parts) + STORE_TIME * (double)(groups * sums) +
         (h->parts > 1 ? join : 0);
}

// How many groups a multiprocessor holds; 0 if one alone takes too much.
static int64_t resident_groups(const gpu_halo *h) {
  const int64_t taps = taps_of(h), width = h->of_weights ? h->tile_n : h->tile_k;
  const int64_t a = h->of_weights ? h->tile_k * (h->tile_m / 8 | 1) : h->span * (h->tile_k / 8 | 1);
  const int64_t b = (h->of_weights ? h->span : taps * h->tile_k) * gpu_halo_pitch(h);
  const int64_t bytes = vg_max(16 * (a + b), 4 * (HALO_BLOCK_ROWS + 4) * (h->tile_n + 4));
  const int64_t sums = h->tile_m * h->tile_n * (h->of_weights ? taps : 1) / HALO_GROUP_SIZE;
  const int64_t fetched = vg_ceil_div(h->span, HALO_GROUP_SIZE) * width;
  if (bytes > gpu.has.shared_bytes || sums > MOST_SUMS || fetched > MOST_FETCHED) return 0;
  const int64_t registers = sums + SPARE_REGISTERS + (h->of_weights ? 64 : vg_max(32, fetched));
  const int64_t by_registers = REGISTERS_OF_UNIT / HALO_GROUP_SIZE / vg_round_up(registers, 8);
  return vg_min(by_registers, gpu.has.shared_bytes_of_unit / (bytes + 1024));
}

static void consider(gpu_halo h, int64_t tile_m, int64_t tile_n, int64_t tile_k, choice *best) {
  const gpu_axis *x = h.axis, *y = x + 1;
  const double pixels = (double)x->padded * (double)y->padded * (double)h.samples;
  if (pixels > INT32_MAX / 2) return;
  const int64_t halo = (x->taps - 1) * x->dilation + (y->taps - 1) * y->dilation * x->padded;
  const int64_t passes = x->passes * y->passes,
                across = vg_ceil_div(h.columns, h.of_weights ? tile_m : tile_n);
  const int64_t along = vg_ceil_div((int64_t)pixels, h.of_weights ? tile_k : tile_m);
  const int64_t deep = passes * vg_ceil_div(h.channels, h.of_weights ? tile_n : tile_k);
  h.tile_m = tile_m, h.tile_n = tile_n, h.tile_k = tile_k;
  h.span = vg_round_up((h.of_weights ? tile_k : tile_m) + halo, 32);
  h.resident = resident_groups(&h);
  h.tiles = h.groups * across * (h.of_weights ? deep : along);
  h.chunks = h.of_weights ? along : deep;
  const int64_t terms = h.chunks * tile_k * (h.of_weights ? 1 : taps_of(&h));
  const double packed = (double)terms * (double)(h.groups * across * (tile_n + 8));
  if (h.resident == 0 || h.tiles > INT32_MAX / 2 || (!h.of_weights && packed > INT32_MAX)) return;
  const int64_t fewest_parts = vg_ceil_div(terms, LONGEST_PART);
  for (int64_t rounds = 0; rounds <= 2 * h.resident; rounds++) {
    const int64_t wished = vg_max(1, vg_max(rounds * GPU_MULTIPROCESSORS / h.tiles, fewest_parts));
    const int64_t parts = vg_ceil_div(h.chunks, vg_ceil_div(h.chunks, wished));
    if (parts == h.parts || (double)parts * (double)h.result_count > INT32_MAX) continue;
    h.parts = parts;
    const double time = estimate(&h);
    if (time < best->time) *best = (choice){h, time};
  }
}

static void consider_tiles(const gpu_halo *h, choice *best) {
  const int64_t taps = taps_of(h), unit = h->by_warpgroups ? 8 : HALO_FRAGMENT;
  if (h->of_weights) {
    const int64_t most = vg_min(104, 2 * MOST_SUMS / taps);
    for (int64_t widest = most; widest >= most / 2 && widest > 0; widest = widest * 3 / 4) {
      const int64_t tile_n = even_tile(h->channels, widest, h->by_warpgroups ? unit : 2 * unit);
      consider(*h, HALO_BLOCK_ROWS, tile_n, HALO_GROUP_SIZE, best);
    }
    return;
  }
  static const int64_t tiles[][2] = {{64, 32}, {64, 64}, {128, 64}, {128, 104}, {192, 72}};
  const int64_t tile_k = even_tile(h->channels, 64 / taps, HALO_FRAGMENT);
  for (size_t i = 0; i < sizeof tiles / sizeof *tiles; i++)
    consider(*h, tiles[i][0], even_tile(h->columns, tiles[i][1], unit), tile_k, best);
}

bool gpu_tile_halo(gpu_halo *h) {
  choice best = {.time = INFINITY};
  for (int shared_axes = 0; shared_axes < 4; shared_axes++) {
    bool is_new = true;
    for (int i = 0; i < 2; i++) {
      tile_axis(&h->axis[i], shared_axes >> i & 1);
      is_new &= h->axis[i].taps > 1 || !(shared_axes >> i & 1);
    }
    if (is_new) consider_tiles(h, &best);
  }
  *h = best.tiled;
  return best.time < INFINITY;
}
