// The phases of an LSTM or a GRU (src/core/recurrent.h), for one unit of one sample. A vec4 has a
// lane for each gate.
#include "math.glsl"

layout(constant_id = 1) const uint GATES = 4;
layout(constant_id = 2) const uint HIDDEN = 1;
layout(constant_id = 3) const bool BACKWARD = false;
layout(constant_id = 4) const bool KEEPS_TRACE = false;
// Each unit's sum is shared among this many threads.
layout(constant_id = 5) const uint SLICES = 1;
const bool IS_LSTM = GATES == 4;

layout(push_constant) uniform Arguments {
  Floats weight; // [unit, gate, summed unit], so backward it is the layer's turned round
  Floats sequence, fed, start, trace, bias, other;
  Ints lengths;
  uvec2 published;
  uint steps, samples, is_reversed, has_lengths, phases_per_round, group_count;
  ROUND;
  FIRST_GROUP;
} p;

uint unit, sample_index, sample_length;
vec2 state; // h and c, or their gradients
vec4 bias;

vec4 load_gates(Floats from, uint at) {
  return vec4(from.at[at], from.at[at + HIDDEN], from.at[at + 2 * HIDDEN],
              IS_LSTM ? from.at[at + 3 * HIDDEN] : 0.0);
}

void store_gates(Floats to, uint at, vec4 value) {
  [[unroll]] for (uint gate = 0; gate < GATES; gate++) to.at[at + gate * HIDDEN] = value[gate];
}

vec4 weights_of(uint of_unit, uint summed) {
  return load_gates(p.weight, min(summed, HIDDEN - 1) * (GATES * HIDDEN) + of_unit);
}

Floats state_buffer(bool is_last) { return is_last ? p.sequence : p.start; }

uint state_place(bool is_last) {
  return ((is_last ? p.steps * p.samples : 0) + sample_index) * HIDDEN + unit;
}

// Between launches, the state lives where its last value belongs.
void begin_launch() {
  bool is_last = BACKWARD == (p.round == 0);
  state.x = state_buffer(is_last).at[state_place(is_last)];
  state.y = IS_LSTM ? state_buffer(is_last).at[state_place(is_last) + p.samples * HIDDEN] : 0.0;
  sample_length = p.has_lengths != 0 ? p.lengths.at[sample_index] : p.steps;
  if (!BACKWARD) bias = load_gates(p.bias, unit);
}

void end_launch() {
  state_buffer(!BACKWARD).at[state_place(!BACKWARD)] = state.x;
  if (IS_LSTM) state_buffer(!BACKWARD).at[state_place(!BACKWARD) + p.samples * HIDDEN] = state.y;
}

// For a phase without a step, some other step's.
uint time_of(uint phase) {
  uint turn = min(BACKWARD ? phase : phase - 1, p.steps - 1);
  return BACKWARD != (p.is_reversed != 0) ? p.steps - 1 - turn : turn;
}

// What a step reads from memory: its shares from the input, or else its trace and its gradient.
struct Given {
  vec4 gates;
  float old, gradient;
};

Given fetch(uint phase) {
  uint column = sample_index * p.steps + time_of(phase), at = column * 5 * HIDDEN + unit;
  if (!BACKWARD) return Given(load_gates(p.fed, column * GATES * HIDDEN + unit), 0.0, 0.0);
  return Given(vec4(load_gates(p.trace, at).xyz, p.trace.at[at + 3 * HIDDEN]),
               p.trace.at[at + 4 * HIDDEN], p.sequence.at[column * HIDDEN + unit]);
}

float tanh_of(float x) { return v_tanh(vec4(x)).x; }

void step_forward(uint column, bool is_active, vec4 fed, vec4 shares) {
  vec4 gates = 1.0 / (1.0 + v_exp(-(fed + shares)));
  gates.z = tanh_of(fed.z + (IS_LSTM ? shares.z : gates.x * shares.z));
  float c = fma(gates.y, state.y, gates.x * gates.z);
  float h = IS_LSTM ? gates.w * tanh_of(c) : fma(gates.y, state.x - gates.z, gates.z);
  p.sequence.at[column * HIDDEN + unit] = is_active ? h : 0.0;
  if (KEEPS_TRACE) {
    uint at = column * 5 * HIDDEN + unit;
    store_gates(p.trace, at, gates);
    if (!IS_LSTM) p.trace.at[at + 3 * HIDDEN] = shares.z;
    p.trace.at[at + 4 * HIDDEN] = IS_LSTM ? state.y : state.x;
    p.other.at[column * HIDDEN + unit] = state.x;
  }
  if (is_active) state = vec2(h, c);
}

vec4 step_backward(uint column, bool is_active, Given given) {
  vec4 gates = given.gates, through = gates * (1.0 - gates), gradients;
  float dh = state.x + given.gradient, of_new = 1.0 - gates.z * gates.z;
  vec2 direct;
  if (IS_LSTM) {
    float shown = tanh_of(fma(gates.y, given.old, gates.x * gates.z));
    float dc = state.y + dh * gates.w * (1.0 - shown * shown);
    of_new *= dc * gates.x;
    gradients = vec4(dc * gates.z * through.x, dc * given.old * through.y, of_new,
                  dh * shown * through.w);
    direct = vec2(0.0, dc * gates.y);
  } else {
    of_new *= dh * (1.0 - gates.y);
    gradients = vec4(of_new * gates.w * through.x, dh * (given.old - gates.z) * through.y,
                  of_new * gates.x, 0.0);
    direct = vec2(dh * gates.y, 0.0);
  }
  if (is_active) state = direct;
  gradients = is_active ? gradients : vec4(0.0);
  uint at = column * GATES * HIDDEN + unit;
  store_gates(p.fed, at, vec4(gradients.xy, is_active ? of_new : 0.0, gradients.w));
  if (!IS_LSTM) store_gates(p.other, at, gradients);
  return gradients;
}

// Takes the products with what was last published, and gives what to publish.
vec4 end_phase(uint phase, Given given, vec4 sums) {
  uint time = time_of(phase), column = sample_index * p.steps + time;
  if (!BACKWARD) {
    if (phase > 0) step_forward(column, time < sample_length, given.gates, sums + bias);
    return vec4(state.x);
  }
  if (phase > 0) state.x += sums.x + sums.y + (IS_LSTM ? sums.z + sums.w : sums.z);
  return phase < p.steps ? step_backward(column, time < sample_length, given) : vec4(0.0);
}
