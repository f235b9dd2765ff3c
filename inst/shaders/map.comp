#version 450
// Runs a program over strided operands. A thread takes four neighbours along the first axis.
#include "program.glsl"

layout(constant_id = 1) const uint RANK = 1;
layout(constant_id = 2) const uint INPUT_COUNT = 0;
// One bit for each operand, the output first.
layout(constant_id = 3) const uint ALIGNED = 0;  // contiguous, in whole quads
layout(constant_id = 4) const uint REPEATED = 0; // the same all along the first axis
layout(constant_id = 5) const uint TYPES = 0;    // three bits for each
layout(constant_id = 6) const bool SPILLED = false;

// The number of quads; the extents; each operand's address and strides; the constants. When they
// are too many, the first two words are the address of a buffer that holds them.
layout(push_constant) uniform Arguments { uint words[32]; };

uint word(uint i) { return SPILLED ? Words(uvec2(words[0], words[1])).at[i] : words[i]; }
uint operand_word(uint operand, uint i) { return word(1 + RANK + operand * (2 + RANK) + i); }
uvec2 address(uint operand) { return uvec2(operand_word(operand, 0), operand_word(operand, 1)); }
bool has(uint flags, uint operand) { return (flags >> operand & 1) != 0; }

uint position[6];
uint lanes;

uint offset(uint operand) {
  uint sum = 0;
  [[unroll]] for (uint axis = 0; axis < RANK; axis++) sum +=
      position[axis] * operand_word(operand, 2 + axis);
  return sum;
}

vec4 load(uint operand) {
  uint first = offset(operand), type = TYPES >> 3 * operand & 7;
  if (has(REPEATED, operand)) return vec4(load_one(address(operand), type, first));
  if (has(ALIGNED, operand) && lanes == 4) return load_quad(address(operand), type, first / 4);
  uvec4 at = first + min(uvec4(0, 1, 2, 3), lanes - 1) * operand_word(operand, 2);
  return load_lanes(address(operand), type, at);
}

void store(vec4 value) {
  uint first = offset(0), type = TYPES & 7;
  if (has(ALIGNED, 0) && lanes == 4) {
    store_quad(address(0), type, first / 4, value);
  } else if (is_half(type) && operand_word(0, 2) == 1) {
    store_run(address(0), type, first, lanes, value);
  } else {
    store_strided(address(0), type, first, operand_word(0, 2), lanes, value);
  }
}

void main() {
  uint rest = thread_index();
  if (rest >= word(0)) return;
  [[unroll]] for (uint axis = 0; axis + 1 < RANK; axis++) {
    uint extent = axis == 0 ? (word(1) + 3) / 4 : word(1 + axis);
    position[axis] = rest % extent;
    rest /= extent;
  }
  position[RANK - 1] = rest;
  position[0] *= 4;
  lanes = min(4, word(1) - position[0]);

  [[unroll]] for (uint i = 0; i < INPUT_COUNT; i++) registers[i] = load(1 + i);
  [[unroll]] for (uint i = 0; i < CONSTANT_COUNT; i++) {
    registers[FIRST_CONSTANT + i] = vec4(uintBitsToFloat(operand_word(1 + INPUT_COUNT, i)));
  }
  store(run_program());
}
