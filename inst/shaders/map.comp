#version 450
// Runs a program over strided operands. A thread takes one or two quads along the first axis.
#include "program.glsl"

layout(constant_id = 1) const uint RANK = 1;
layout(constant_id = 2) const uint INPUT_COUNT = 0;
// One bit for each operand, the output first.
layout(constant_id = 3) const uint ALIGNED = 0;  // contiguous, in whole quads
layout(constant_id = 4) const uint REPEATED = 0; // the same all along the first axis
layout(constant_id = 5) const uint TYPES = 0;    // three bits for each
layout(constant_id = 6) const bool SPILLED = false;
// Aligned, with no gaps. If the output is, a thread's run may go on from one column into the next.
layout(constant_id = 7) const uint DENSE = 0;
layout(constant_id = 8) const uint QUADS = 1; // 2 only if the dense operands are halves

// The number of threads; the extents; each operand's address and strides; the constants. When they
// are too many, the first two words are the address of a buffer that holds them.
layout(push_constant) uniform Arguments { uint words[32]; };

uint word(uint i) { return SPILLED ? Words(uvec2(words[0], words[1])).at[i] : words[i]; }
uint operand_word(uint operand, uint i) { return word(1 + RANK + operand * (2 + RANK) + i); }
uvec2 address(uint operand) { return uvec2(operand_word(operand, 0), operand_word(operand, 1)); }
bool has(uint flags, uint operand) { return (flags >> operand & 1) != 0; }

// Where the run starts, and the column after it, which for the last is the first.
uint position[6], next[6];
uint in_column, lanes; // of the run

uint column_offset(uint operand, uint at[6]) {
  uint sum = 0;
  [[unroll]] for (uint axis = 1; axis < RANK; axis++) {
    sum += at[axis] * operand_word(operand, 2 + axis);
  }
  return sum;
}

vec4 load_sparse(uint operand, uint quad) {
  uint type = TYPES >> 3 * operand & 7, stride = operand_word(operand, 2);
  uint start = column_offset(operand, position), first = start + position[0] * stride;
  uvec4 lane = 4 * quad + uvec4(0, 1, 2, 3);
  if (DENSE == 0 || RANK == 1) {
    if (has(REPEATED, operand)) return vec4(load_one(address(operand), type, start));
    if (has(ALIGNED, operand) && lanes >= 4 * quad + 4)
      return load_quad(address(operand), type, first / 4 + quad);
    return load_lanes(address(operand), type, first + min(lane, lanes - 1) * stride);
  }
  uint later = column_offset(operand, next);
  bvec4 stays = lessThan(lane, uvec4(in_column));
  if (has(REPEATED, operand)) {
    return mix(vec4(load_one(address(operand), type, later)),
               vec4(load_one(address(operand), type, start)), stays);
  }
  uvec4 at = mix(later + (lane - in_column) * stride, first + lane * stride, stays);
  if (has(ALIGNED, operand)) return load_quad(address(operand), type, at.x / 4);
  return load_lanes(address(operand), type, at);
}

// A dense operand's last run may reach past its end, but not past the aligned bytes that hold that.
mat2x4 load(uint operand) {
  uint type = TYPES >> 3 * operand & 7;
  if (!has(DENSE, operand))
    return mat2x4(load_sparse(operand, 0), QUADS == 2 ? load_sparse(operand, 1) : vec4(0.0));
  if (QUADS == 2) return load_octet(address(operand), type, thread_index());
  return mat2x4(load_quad(address(operand), type, thread_index()), vec4(0.0));
}

void store(mat2x4 values) {
  uint type = TYPES & 7, stride = operand_word(0, 2);
  uint first =
      DENSE != 0 ? 4 * QUADS * thread_index() : column_offset(0, position) + position[0] * stride;
  if (QUADS == 2 && lanes == 8) {
    Octets(address(0)).at[first / 8] =
        uvec4(packed_halves(values[0], type), packed_halves(values[1], type));
  } else if (QUADS == 2) {
    [[dont_unroll]] for (uint i = 0; i < lanes; i += 4, values[0] = values[1]) {
      store_strided(address(0), type, first + i, 1, lanes - i, values[0]);
    }
  } else if ((DENSE != 0 || has(ALIGNED, 0)) && lanes == 4) {
    store_quad(address(0), type, first / 4, values[0]);
  } else if (DENSE == 0 && is_half(type) && stride == 1) {
    store_run(address(0), type, first, lanes, values[0]);
  } else {
    store_strided(address(0), type, first, stride, lanes, values[0]);
  }
}

void locate_run() {
  uint rest = DENSE != 0 ? 4 * QUADS * thread_index() : thread_index();
  [[unroll]] for (uint axis = 0; axis + 1 < RANK; axis++) {
    uint extent = axis == 0 && DENSE == 0 ? (word(1) + 3) / 4 : word(1 + axis);
    position[axis] = rest % extent;
    rest /= extent;
  }
  position[RANK - 1] = rest;
  if (DENSE == 0) position[0] *= 4;
  in_column = word(1) - position[0];
  bool carries = true;
  [[unroll]] for (uint axis = 1; axis < RANK; axis++) {
    next[axis] = position[axis] + uint(carries);
    carries = next[axis] == word(1 + axis);
    if (carries) next[axis] = 0;
  }
  lanes = DENSE != 0 && !carries ? 4 * QUADS : min(4 * QUADS, in_column);
}

void main() {
  if (thread_index() >= word(0)) return;
  locate_run();
  mat2x4 inputs[8], results = mat2x4(0.0);
  [[unroll]] for (uint i = 0; i < INPUT_COUNT; i++) inputs[i] = load(1 + i);
  [[unroll]] for (uint i = 0; i < CONSTANT_COUNT; i++) {
    registers[FIRST_CONSTANT + i] = vec4(uintBitsToFloat(operand_word(1 + INPUT_COUNT, i)));
  }
  [[unroll]] for (uint quad = 0; quad < QUADS; quad++) {
    [[unroll]] for (uint i = 0; i < INPUT_COUNT; i++) registers[i] = inputs[i][quad];
    results[quad] = run_program();
  }
  store(results);
}
