// Brings attention's operands to the matrix units. A staged line is one position: its dimensions in
// a tensor as wide as the keys, then in one as wide as the values. Each is a side of the line, and
// is padded with zeros to whole fragments, its parts.
#include "attention.glsl"
#include "fragments.glsl"

layout(constant_id = 12) const uint STEPS = 2; // fragments in a tile of the other positions
layout(constant_id = 16) const uint SUBGROUPS = 4;

const uint KEY_SIDE = 0, VALUE_SIDE = 1;
const uint BLOCKS = TILE / (SUBGROUPS * FRAGMENT_M); // a subgroup's fragments of own positions
const uint OTHERS = STEPS * FRAGMENT_N;
const uint KEY_PARTS = (KEY_WIDTH + FRAGMENT_N - 1) / FRAGMENT_N,
           PARTS = KEY_PARTS + (VALUE_WIDTH + FRAGMENT_N - 1) / FRAGMENT_N;
// In octets. The odd one spreads a fragment's lines over the banks.
const uint PART_OCTETS = FRAGMENT_N / 8, PITCH = PARTS * PART_OCTETS | 1;
const uint KEY_LOADS = (OTHERS * KEY_PARTS * PART_OCTETS + GROUP_SIZE - 1) / GROUP_SIZE,
           LOADS = KEY_LOADS +
                   (OTHERS * (PARTS - KEY_PARTS) * PART_OCTETS + GROUP_SIZE - 1) / GROUP_SIZE;

shared uvec4 lines[OTHERS * PITCH];

uvec4 fetched[LOADS];
A_FRAGMENT own[BLOCKS * PARTS];

uint width_of(uint side) { return side == KEY_SIDE ? KEY_WIDTH : VALUE_WIDTH; }
uint first_part(uint side) { return side == KEY_SIDE ? 0 : KEY_PARTS; }
uint end_part(uint side) { return side == KEY_SIDE ? KEY_PARTS : PARTS; }
uint block_start(uint block) { return (gl_SubgroupID * BLOCKS + block) * FRAGMENT_M; }

// Raw bits, which pass through f32 unchanged when they are read as bf16. Zeros past an edge.
uvec4 load_octet(uvec2 base, uint width, uint position, uint count, uint dimension) {
  if (position >= count || dimension >= width) return uvec4(0);
  uint at = position_at(position, count) * width + dimension, left = width - dimension;
  if (ALIGNED) return Octets(base).at[at / 8];
  return uvec4(upper_halves(load_ragged(base, BF16, at, left)),
               left > 4 ? upper_halves(load_ragged(base, BF16, at + 4, left - 4)) : uvec2(0));
}

uint side_of_load(uint load) { return load < KEY_LOADS ? KEY_SIDE : VALUE_SIDE; }

// The line, and the octet within its side.
uvec2 place_of_load(uint load) {
  uint side = side_of_load(load), octets = (end_part(side) - first_part(side)) * PART_OCTETS;
  uint share = gl_LocalInvocationID.x % GROUP_SIZE + (load - side * KEY_LOADS) * GROUP_SIZE;
  return uvec2(share / octets, share % octets);
}

void fetch_lines(uvec2 key_side, uvec2 value_side, uint first, uint count, uint loads) {
  [[unroll]] for (uint i = 0; i < loads; i++) {
    uint side = side_of_load(i);
    uvec2 place = place_of_load(i);
    fetched[i] = load_octet(side == KEY_SIDE ? key_side : value_side, width_of(side),
                            place.x < OTHERS ? first + place.x : count, count, 8 * place.y);
  }
}

void stage_lines(uint loads) {
  [[unroll]] for (uint i = 0; i < loads; i++) {
    uvec2 place = place_of_load(i);
    if (place.x < OTHERS)
      lines[place.x * PITCH + first_part(side_of_load(i)) * PART_OCTETS + place.y] = fetched[i];
  }
}

void load_own() {
  const uint OWN_LOADS = FORM == FORWARD ? KEY_LOADS : LOADS,
             OWN_PARTS = FORM == FORWARD ? KEY_PARTS : PARTS;
  [[unroll]] for (uint i = 0; i < own.length(); i++) own[i] = A_FRAGMENT(HALF(0.0));
  [[unroll]] for (uint first = 0; first < TILE; first += OTHERS) {
    fetch_lines(OWNS_KEYS ? p.k : p.q, OWNS_KEYS ? p.v : p.g, first_own + first, own_count,
                OWN_LOADS);
    stage_lines(OWN_LOADS);
    barrier();
    [[unroll]] for (uint block = 0; block < BLOCKS; block++) {
      uint line = block_start(block) - first;
      if (line >= OTHERS) continue;
      [[unroll]] for (uint part = 0; part < OWN_PARTS; part++) {
        coopMatLoad(own[block * PARTS + part], lines, line * PITCH + part * PART_OCTETS, PITCH,
                    BY_ROWS);
      }
    }
    barrier();
  }
}
