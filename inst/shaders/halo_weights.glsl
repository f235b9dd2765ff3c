// halo.glsl's weights' gradients: for each tap of one pass, [columns, channels] = the result's
// gradient turned, times the image. A chunk of the sum has a pixel for each thread. The result is
// [channels, taps, columns].

void stage_pixels(uint first, uint pass) {
  const uint A_OCTETS = TILE_M / 8, B_OCTETS = TILE_N / 8;
  Fetched gradient[A_OCTETS], image[OF_WEIGHTS ? PIXEL_LOADS * B_OCTETS : 1];
  uint own = share(0);
  Pixel pixel = pixel_of(p.other, p.result_size, COLUMNS, place_of(first + own), first_row, true);
  [[unroll]] for (uint j = 0; j < A_OCTETS; j++) gradient[j] = fetched(pixel, j);
  [[unroll]] for (uint j = 0; j < A_OCTETS; j++) tiles[own * A_PITCH + j] = joined(gradient[j]);
  [[unroll]] for (uint i = 0; i < PIXEL_LOADS; i++) {
    pixel = image_pixel(first, share(i), pass, first_column);
    [[unroll]] for (uint j = 0; j < B_OCTETS; j++) image[i * B_OCTETS + j] = fetched(pixel, j);
  }
  [[unroll]] for (uint i = 0; i < PIXEL_LOADS * B_OCTETS; i++) {
    uint line = share(i / B_OCTETS);
    if (line < SPAN) tiles[b_at(line, i % B_OCTETS)] = joined(image[i]);
  }
  finish_staging();
}

void multiply_pixels() {
  [[unroll]] for (uint k = 0; k < TILE_K; k += FRAGMENT_K) {
    [[unroll]] for (uint i = 0; i < BLOCKS_M; i++) {
      coopMatLoad(a[i], tiles, k * A_PITCH + (corner.x + i * BLOCK_ROWS) / 8, A_PITCH, BY_COLUMNS);
    }
    if (BY_WARPGROUPS) begin_warpgroup_products();
    [[unroll]] for (uint tap = 0; tap < TAPS; tap++) multiply(shift_of(tap) + k, tap);
    if (BY_WARPGROUPS) end_warpgroup_products();
  }
  finish_multiplying();
}

void store_weights(uint block, uvec2 place, Floats result) {
  [[unroll]] for (uint i = 0; i < BLOCK_ROWS * TILE_N / GROUP_SIZE; i++) {
    uvec2 own = uvec2(share(i) / TILE_N, share(i) % TILE_N);
    uint column = first_row + block * BLOCK_ROWS + own.x, channel = first_column + own.y;
    uint tap = ((channel_group * COLUMNS + column) * SIZE_Y + place.y) * SIZE_X + place.x;
    float sum = staged_sum(own.x, own.y);
    if (column < COLUMNS && channel < CHANNELS) result.at[tap * CHANNELS + channel] = sum;
  }
}

void find_weights(uint rest) {
  uint pass = next_digit(rest, PASSES);
  first_column = next_digit(rest, tiles_in(CHANNELS, TILE_N)) * TILE_N;
  first_row = next_digit(rest, tiles_in(COLUMNS, TILE_M)) * TILE_M;
  channel_group = next_digit(rest, p.groups);
  uint begin = rest * p.part_length * TILE_K;
  uint end = min(p.plane.x * p.samples, begin + p.part_length * TILE_K);
  [[dont_unroll]] for (uint first = begin; first < end; first += TILE_K) {
    stage_pixels(first, pass);
    multiply_pixels();
  }
  uint count = SIZE_X * SIZE_Y * CHANNELS * COLUMNS * p.groups;
  Floats result = Floats(advanced_by(p.out_address, F32, rest * count));
  [[dont_unroll]] for (uint i = 0; i < TAPS * BLOCKS_M; i++) {
    if (!has_tap(pass, i / BLOCKS_M)) continue;
    stage_sums(i / BLOCKS_M, i % BLOCKS_M);
    store_weights(i % BLOCKS_M, window_place(pass, i / BLOCKS_M), result);
    barrier();
  }
}
