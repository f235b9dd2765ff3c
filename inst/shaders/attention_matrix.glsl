// Attention on the matrix units. A fragment of scores has a row for each own position. Vulkan does
// not say which thread holds which of its elements, so rows meet in shared memory, and an element
// learns its place from a fragment of numbered cells.
#extension GL_KHR_shader_subgroup_vote : require
#include "attention_staging.glsl"

layout(constant_id = 17) const bool IS_SOFTWARE = false;

const float LOG2_E = 1.4426950408889634;
// A row's peak is raised only when a weight would pass 2^8, which is seldom after the first tile.
const float HEADROOM = 8.0;
const float BELOW_ALL_SCORES = -3.0e38;
const uint CELLS = FRAGMENT_M * FRAGMENT_N, TRAY_PITCH = FRAGMENT_N + 4,
           TRAY_SIZE = FRAGMENT_M * TRAY_PITCH;
const uint NOTED = TILE > OTHERS ? TILE : OTHERS;

shared uvec4 numbered[CELLS / 4], numbered_halves[CELLS / 8];
shared float trays[SUBGROUPS * TRAY_SIZE]; // room for one fragment of each subgroup
shared float notes[2 * NOTED];             // two numbers for each query

// On the key side the scores, then the weights. On the value side their slopes.
SUM_FRAGMENT pairs[2 * BLOCKS * STEPS];
SUM_FRAGMENT sums[BLOCKS * PARTS];
// A number for each row, in all its cells; the totals add up along the row.
SUM_FRAGMENT peaks[BLOCKS], totals[BLOCKS], log_totals[BLOCKS], overlaps[BLOCKS];
vec2 fetched_notes;
bool sums_lie_like_factors;

#define PAIR(side, block, step) pairs[((side)*BLOCKS + (block)) * STEPS + (step)]
#define FOR_BLOCKS [[unroll]] for (uint block = 0; block < BLOCKS; block++)
#define FOR_STEPS [[unroll]] for (uint step = 0; step < STEPS; step++)
#define FOR_PARTS(side) [[unroll]] for (uint part = first_part(side); part < end_part(side); part++)
#define FOR_CELLS(fragment) [[unroll]] for (int i = 0; i < fragment.length(); i++)
#define FOR_SHARES(item, count)                                                                    \
  for (uint item = gl_SubgroupInvocationID; item < (count); item += GROUP_SIZE / SUBGROUPS)

SUM_FRAGMENT sum_cells() {
  SUM_FRAGMENT cells;
  coopMatLoad(cells, numbered, 0, FRAGMENT_N / 4, BY_ROWS);
  return cells;
}

A_FRAGMENT factor_cells() {
  A_FRAGMENT cells;
  coopMatLoad(cells, numbered_halves, 0, FRAGMENT_N / 8, BY_ROWS);
  return cells;
}

void number_cells() {
  for (uint octet = gl_LocalInvocationID.x; octet < CELLS / 8; octet += GROUP_SIZE) {
    vec4 low = vec4(8 * octet + LANES), high = low + 4.0;
    numbered[2 * octet] = floatBitsToUint(low);
    numbered[2 * octet + 1] = floatBitsToUint(high);
    numbered_halves[octet] = uvec4(packed_halves(low, TYPE), packed_halves(high, TYPE));
  }
}

void compare_layouts() {
  SUM_FRAGMENT of_sums = sum_cells();
  A_FRAGMENT of_factors = factor_cells();
  bool same = of_sums.length() == of_factors.length();
  if (same) {
    FOR_CELLS(of_sums) same = same && of_sums[i] == float(of_factors[i]);
  }
  sums_lie_like_factors = subgroupAll(same);
}

uint tray_cell(uint row, uint column) {
  return gl_SubgroupID * TRAY_SIZE + row * TRAY_PITCH + column;
}

// A software device's subgroup is one vector, so it needs no barrier. Lavapipe would take one for a
// barrier of the whole group, which not all subgroups reach.
void meet_subgroup() {
  if (IS_SOFTWARE) {
    subgroupMemoryBarrierShared();
  } else {
    subgroupBarrier();
  }
}

void put_on_tray(SUM_FRAGMENT fragment) {
  meet_subgroup();
  coopMatStore(fragment, trays, tray_cell(0, 0), TRAY_PITCH, BY_ROWS);
  meet_subgroup();
}

SUM_FRAGMENT notes_by_row(uint at) {
  SUM_FRAGMENT spread;
  coopMatLoad(spread, notes, at, 0, BY_COLUMNS);
  return spread;
}

SUM_FRAGMENT notes_by_column(uint at) {
  SUM_FRAGMENT spread;
  coopMatLoad(spread, notes, at, 0, BY_ROWS);
  return spread;
}

// Notes each row's largest cell, or its sum, and gives that in all the row's cells.
SUM_FRAGMENT along_rows(SUM_FRAGMENT fragment, bool largest, uint at) {
  put_on_tray(fragment);
  FOR_SHARES(row, FRAGMENT_M) {
    float result = trays[tray_cell(row, 0)];
    [[unroll]] for (uint column = 1; column < FRAGMENT_N; column++) {
      float cell = trays[tray_cell(row, column)];
      result = largest ? max(result, cell) : result + cell;
    }
    notes[at + row] = result;
  }
  meet_subgroup();
  return notes_by_row(at);
}

void find_inner_products(uint side) {
  FOR_BLOCKS FOR_STEPS PAIR(side, block, step) = SUM_FRAGMENT(0.0);
  FOR_PARTS(side) FOR_STEPS {
    B_FRAGMENT others;
    coopMatLoad(others, lines, step * FRAGMENT_N * PITCH + part * PART_OCTETS, PITCH, BY_COLUMNS);
    FOR_BLOCKS PAIR(side, block, step) =
        coopMatMulAdd(own[block * PARTS + part], others, PAIR(side, block, step));
  }
}

// Adds this side of the other positions to the sums, weighted by the pairs of the opposite side.
void add_weighted(uint side) {
  A_FRAGMENT weights[BLOCKS * STEPS];
  if (sums_lie_like_factors) {
    FOR_BLOCKS FOR_STEPS FOR_CELLS(weights[0]) weights[block * STEPS + step][i] =
        HALF(PAIR(1 - side, block, step)[i]);
  } else {
    A_FRAGMENT cells = factor_cells();
    FOR_BLOCKS FOR_STEPS {
      put_on_tray(PAIR(1 - side, block, step));
      FOR_CELLS(cells) {
        uint cell = uint(float(cells[i]));
        weights[block * STEPS + step][i] =
            HALF(trays[tray_cell(cell / FRAGMENT_N, cell % FRAGMENT_N)]);
      }
    }
  }
  FOR_STEPS FOR_PARTS(side) {
    B_FRAGMENT others;
    coopMatLoad(others, lines, step * FRAGMENT_N * PITCH + part * PART_OCTETS, PITCH, BY_ROWS);
    FOR_BLOCKS sums[block * PARTS + part] =
        coopMatMulAdd(weights[block * STEPS + step], others, sums[block * PARTS + part]);
  }
}

// The query and the key of a cell.
uvec2 pair_at(float cell, uint block, uint step) {
  uvec2 pair = uvec2(first_own + block_start(block) + uint(cell) / FRAGMENT_N,
                     first_other + step * FRAGMENT_N + uint(cell) % FRAGMENT_N);
  return OWNS_KEYS ? pair.yx : pair;
}

bool has_hidden_pairs() {
  uint first = first_own + block_start(0);
  bool crosses_diagonal =
      OWNS_KEYS ? first + BLOCKS * FRAGMENT_M > first_other + 1 : first_other + OTHERS > first + 1;
  return MASKED || first_other + OTHERS > other_count || CAUSAL && crosses_diagonal;
}

void hide_pairs(uint sides, float stand_in) {
  if (!has_hidden_pairs()) return;
  SUM_FRAGMENT cells = sum_cells();
  FOR_BLOCKS FOR_STEPS FOR_CELLS(cells) {
    uvec2 pair = pair_at(cells[i], block, step);
    bool visible = sees(pair.xxxx, pair.yyyy, MASK_AXES).x;
    [[unroll]] for (uint side = 0; side < sides; side++) PAIR(side, block, step)[i] =
        visible ? PAIR(side, block, step)[i] : stand_in;
  }
}

bool is_kept(float cell, uint block, uint step) {
  uvec2 pair = pair_at(cell, block, step);
  return !DROPS || !is_dropped(pair.xxxx, pair.yyyy).x;
}

// Peaks are of the products, before the scale.
void raise_peaks() {
  SUM_FRAGMENT largest[BLOCKS];
  float rise = 0.0;
  FOR_BLOCKS {
    largest[block] = peaks[block];
    FOR_CELLS(peaks[0]) {
      FOR_STEPS largest[block][i] = max(largest[block][i], PAIR(KEY_SIDE, block, step)[i]);
      rise = max(rise, largest[block][i] - peaks[block][i]);
    }
  }
  if (subgroupAll(rise * (p.scale * LOG2_E) <= HEADROOM)) return;
  FOR_BLOCKS {
    SUM_FRAGMENT raised = along_rows(largest[block], true, block_start(block));
    FOR_CELLS(raised) {
      float correction = exp2((peaks[block][i] - raised[i]) * (p.scale * LOG2_E));
      totals[block][i] *= correction;
      FOR_PARTS(VALUE_SIDE) sums[block * PARTS + part][i] *= correction;
    }
    peaks[block] = raised;
  }
}

void attend_to_tile() {
  find_inner_products(KEY_SIDE);
  hide_pairs(1, -INFINITY);
  raise_peaks();
  SUM_FRAGMENT cells = DROPS ? sum_cells() : SUM_FRAGMENT(0.0);
  FOR_BLOCKS FOR_STEPS FOR_CELLS(cells) {
    precise float below = PAIR(KEY_SIDE, block, step)[i] - peaks[block][i];
    float weight = exp2(below * (p.scale * LOG2_E));
    totals[block][i] += weight;
    PAIR(KEY_SIDE, block, step)[i] = is_kept(cells[i], block, step) ? weight : 0.0;
  }
  add_weighted(VALUE_SIDE);
}

void differentiate_tile() {
  find_inner_products(KEY_SIDE);
  find_inner_products(VALUE_SIDE);
  SUM_FRAGMENT cells = DROPS ? sum_cells() : SUM_FRAGMENT(0.0);
  FOR_STEPS FOR_BLOCKS {
    SUM_FRAGMENT log_total = OWNS_KEYS ? notes_by_column(step * FRAGMENT_N) : log_totals[block];
    SUM_FRAGMENT overlap = OWNS_KEYS ? notes_by_column(NOTED + step * FRAGMENT_N) : overlaps[block];
    FOR_CELLS(cells) {
      // Rounded as the peak in the log of the total was, so that huge ones cancel.
      precise float below = PAIR(KEY_SIDE, block, step)[i] * p.scale - log_total[i];
      float weight = exp2(below * LOG2_E), slope = PAIR(VALUE_SIDE, block, step)[i];
      bool kept = is_kept(cells[i], block, step);
      if (DROPS) slope = kept ? slope * p.keep_scale : 0.0;
      PAIR(KEY_SIDE, block, step)[i] = kept ? weight : 0.0;
      PAIR(VALUE_SIDE, block, step)[i] = weight * (slope - overlap[i]);
    }
  }
  hide_pairs(2, 0.0);
  add_weighted(KEY_SIDE);
  if (OWNS_KEYS) add_weighted(VALUE_SIDE);
}

void fetch_others(uint first) {
  fetch_lines(OWNS_KEYS ? p.q : p.k, OWNS_KEYS ? p.g : p.v, first, other_count, LOADS);
  if (!OWNS_KEYS) return;
  uint query = head * p.queries + min(first + gl_LocalInvocationID.x % OTHERS, p.queries - 1);
  fetched_notes = vec2(p.log_totals.at[query], p.overlaps.at[query]);
}

void visit_others() {
  fetch_others(others_begin());
  for (first_other = others_begin(); first_other < others_end(); first_other += OTHERS) {
    stage_lines(LOADS);
    if (OWNS_KEYS && gl_LocalInvocationID.x < OTHERS) {
      notes[gl_LocalInvocationID.x] = fetched_notes.x;
      notes[NOTED + gl_LocalInvocationID.x] = fetched_notes.y;
    }
    barrier();
    fetch_others(first_other + OTHERS);
    if (FORM == FORWARD) {
      attend_to_tile();
    } else {
      differentiate_tile();
    }
    barrier();
  }
}

void store_sums(uvec2 base, uint side, float factor) {
  const uint QUADS = FRAGMENT_N / 4;
  FOR_BLOCKS FOR_PARTS(side) {
    put_on_tray(sums[block * PARTS + part]);
    FOR_SHARES(quad, CELLS / 4) {
      uint position = first_own + block_start(block) + quad / QUADS, width = width_of(side);
      uint dimension = (part - first_part(side)) * FRAGMENT_N + quad % QUADS * 4;
      if (position >= own_count || dimension >= width) continue;
      uint cell = tray_cell(quad / QUADS, quad % QUADS * 4),
           at = position_at(position, own_count) * width + dimension;
      vec4 value = factor * vec4(trays[cell], trays[cell + 1], trays[cell + 2], trays[cell + 3]);
      if (ALIGNED) {
        store_quad(base, TYPE, at / 4, value);
      } else {
        store_strided(base, TYPE, at, 1, width - dimension, value);
      }
    }
  }
}

void attend() {
  FOR_BLOCKS {
    peaks[block] = SUM_FRAGMENT(BELOW_ALL_SCORES);
    totals[block] = SUM_FRAGMENT(0.0);
  }
  visit_others();
  FOR_BLOCKS {
    SUM_FRAGMENT total = along_rows(totals[block], false, NOTED + block_start(block));
    FOR_CELLS(total) {
      float share = total[i] == 0.0 ? 0.0 : 1.0 / total[i];
      FOR_PARTS(VALUE_SIDE) sums[block * PARTS + part][i] *= share;
    }
    put_on_tray(peaks[block]);
    FOR_SHARES(row, FRAGMENT_M) {
      uint query = first_own + block_start(block) + row;
      float row_total = notes[NOTED + block_start(block) + row];
      precise float log_total = trays[tray_cell(row, 0)] * p.scale + v_log(vec4(row_total)).x;
      if (query < p.queries)
        p.log_totals.at[head * p.queries + query] = row_total == 0.0 ? INFINITY : log_total;
    }
  }
  store_sums(p.y, VALUE_SIDE, p.keep_scale);
}

void note_own_queries() {
  for (uint row = gl_LocalInvocationID.x; row < TILE; row += GROUP_SIZE) {
    uint query = first_own + row;
    float overlap = 0.0;
    for (uint dimension = 0; dimension < VALUE_WIDTH; dimension += 8) {
      uvec4 g = load_octet(p.g, VALUE_WIDTH, query, p.queries, dimension),
            y = load_octet(p.y, VALUE_WIDTH, query, p.queries, dimension);
      [[unroll]] for (uint i = 0; i < 4; i++) overlap +=
          dot(unpacked(g[i], TYPE), unpacked(y[i], TYPE));
    }
    notes[row] = p.log_totals.at[head * p.queries + min(query, p.queries - 1)];
    notes[NOTED + row] = overlap;
    if (query < p.queries) p.overlaps.at[head * p.queries + query] = overlap;
  }
}

void differentiate() {
  if (!OWNS_KEYS) {
    FOR_BLOCKS {
      log_totals[block] = notes_by_row(block_start(block));
      overlaps[block] = notes_by_row(NOTED + block_start(block));
    }
  }
  visit_others();
  store_sums(p.slope, KEY_SIDE, p.scale);
  if (OWNS_KEYS) store_sums(p.value_slope, VALUE_SIDE, p.keep_scale);
}

void main() {
  if (!locate_own()) return;
  number_cells();
  if (FORM == TO_QUERIES) note_own_queries();
  load_own();
  compare_layouts();
  [[unroll]] for (uint i = 0; i < sums.length(); i++) sums[i] = SUM_FRAGMENT(0.0);
  if (FORM == FORWARD) {
    attend();
  } else {
    differentiate();
  }
}
