// halo.glsl's results and inputs' gradients: [pixels, columns] = the image, times what
// halo_pack.comp made of the weights. The sum goes by *chunks*: TILE_K channels in one pass.

// For CUDA these are printed as an asynchronous copy and the wait for it, by their names.
void copy_to_shared(const uint at, const uvec2 address, const uint octet) {
  tiles[at] = Octets(address).at[octet];
}
void await_copies() {}

// Other groups on the multiprocessor work meanwhile. That gains more than fetching ahead would.
void stage_chunk(uint chunk, uint first_weight) {
  uvec2 weights = past_halves(p.other, 8 * (first_weight + chunk * B_SIZE + share(0)));
  [[unroll]] for (uint i = 0; i < (B_SIZE + GROUP_SIZE - 1) / GROUP_SIZE; i++) {
    if (share(i) < B_SIZE) copy_to_shared(B_START + share(i), weights, i * GROUP_SIZE);
  }
  const uint OCTETS = TILE_K / 8;
  Fetched image[OF_WEIGHTS ? 1 : PIXEL_LOADS * OCTETS];
  [[unroll]] for (uint i = 0; i < PIXEL_LOADS; i++) {
    Pixel pixel = image_pixel(first_row, share(i), chunk % PASSES, chunk / PASSES * TILE_K);
    [[unroll]] for (uint j = 0; j < OCTETS; j++) image[i * OCTETS + j] = fetched(pixel, j);
  }
  [[unroll]] for (uint i = 0; i < PIXEL_LOADS * OCTETS; i++) {
    uint line = share(i / OCTETS);
    if (line < SPAN) tiles[line * A_PITCH + i % OCTETS] = joined(image[i]);
  }
  await_copies();
  finish_staging();
}

void multiply_chunk(uint chunk) {
  [[unroll]] for (uint tap = 0; tap < TAPS; tap++) {
    if (!has_tap(chunk % PASSES, tap)) continue;
    [[unroll]] for (uint k = 0; k < TILE_K; k += FRAGMENT_K) {
      [[unroll]] for (uint i = 0; i < BLOCKS_M; i++) {
        uint line = shift_of(tap) + corner.x + i * BLOCK_ROWS;
        coopMatLoad(a[i], tiles, line * A_PITCH + k / 8, A_PITCH, BY_ROWS);
      }
      if (BY_WARPGROUPS) begin_warpgroup_products();
      multiply(tap * TILE_K + k, 0);
      if (BY_WARPGROUPS) end_warpgroup_products();
    }
    // No product may be under way at a branch.
    if (BY_WARPGROUPS && !HAS_ALL_TAPS) await_warpgroup_products();
  }
  finish_multiplying();
}

vec4 finished_sums(uint row, uint quad) {
  mat2x4 extras = mat2x4(0.0);
  if (EXTRA_COUNT > 0) {
    uvec4 columns = min(first_column + quad + uvec4(0, 1, 2, 3), COLUMNS - 1);
    extras[0] = load_lanes(p.bias, TYPES >> 6 & 7, channel_group * COLUMNS + columns);
  }
  vec4 values;
  [[unroll]] for (uint i = 0; i < 4; i++) values[i] = staged_sum(quad + i, row);
  return finish(values, extras, p.constants);
}

void store_at_phases(uvec2 result, uvec3 place, uint column, vec4 values) {
  [[unroll]] for (uint i = 0; i < 4; i++, column++) {
    uvec3 own = place + uvec3(column % STRIDE_X, column % PHASES / STRIDE_X, 0);
    uint at = element_at(p.result_size, COLUMNS, own, column / PHASES);
    if (column < COLUMNS * PHASES && all(lessThan(own.xy, p.result_size)))
      store_one(result, OUT_TYPE, at, values[i]);
  }
}

void store_in_planes(uvec2 result, uint pixel, uint column, vec4 values) {
  [[unroll]] for (uint i = 0; i < 4; i++) {
    uint at = pixel + (column + i) * (p.result_size.x * p.result_size.y);
    if (i < COLUMNS % 4 || COLUMNS % 4 == 0 || column + i < COLUMNS)
      store_one(result, OUT_TYPE, at, values[i]);
  }
}

// A thread takes one row of the block, and every few quads of its columns.
void store_pixels(uint block, uvec2 result) {
  const uint SETS = GROUP_SIZE / BLOCK_ROWS;
  uint row = share(0) % BLOCK_ROWS;
  uvec3 place = place_of(first_row + block * BLOCK_ROWS + row);
  if (FORM == TO_INPUT) place.xy = place.xy * uvec2(STRIDE_X, STRIDE_Y) - p.bias;
  if (place.z >= p.samples || PHASES == 1 && !all(lessThan(place.xy, p.result_size))) return;
  uint pixel = element_at(p.result_size, COLUMNS, place, 0);
  uint count = min(TILE_N, COLUMNS * PHASES - first_column);
  for (uint quad = 4 * (share(0) / BLOCK_ROWS); quad < count; quad += 4 * SETS) {
    vec4 values = finished_sums(row, quad);
    if (PHASES > 1) store_at_phases(result, place, first_column + quad, values);
    if (PHASES == 1) store_in_planes(result, pixel, first_column + quad, values);
  }
}

// Groups that share pixels are neighbours, so that those are read from the cache.
void find_image(uint rest) {
  uint chunks = tiles_in(CHANNELS, TILE_K) * PASSES, tiles_n = tiles_in(COLUMNS * PHASES, TILE_N);
  uint tile_n = next_digit(rest, tiles_n);
  first_column = tile_n * TILE_N;
  first_row = next_digit(rest, tiles_in(p.plane.x * p.samples, TILE_M)) * TILE_M;
  channel_group = next_digit(rest, p.groups);
  uint begin = rest * p.part_length, end = min(chunks, begin + p.part_length);
  [[dont_unroll]] for (uint chunk = begin; chunk < end; chunk++) {
    stage_chunk(chunk, (channel_group * tiles_n + tile_n) * chunks * B_SIZE);
    multiply_chunk(chunk);
  }
  // Each part of a cut sum has a whole result of its own.
  uint count = p.result_size.x * p.result_size.y * COLUMNS * p.groups * p.samples;
  [[dont_unroll]] for (uint block = 0; block < BLOCKS_M; block++) {
    stage_sums(0, block);
    store_pixels(block, advanced_by(p.out_address, OUT_TYPE, rest * count));
    barrier();
  }
}
