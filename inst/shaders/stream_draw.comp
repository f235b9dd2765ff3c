#version 450
// One word of a bit stream a thread, the same as on the CPU.
#include "common.glsl"

#define FUNCTION
#define WORDS uint
#define WORD uint
#define UNROLLED [[unroll]]
#include "scramble.def"
#include "streams.def"

layout(push_constant) uniform Arguments {
  Words result;
  Floats chances;
  Words key;
  uint rows, column_words, count, bits, first_element, for_weights;
  FIRST_GROUP;
} p;

void main() {
  uint at = p.first_group * GROUP_SIZE + thread_index();
  if (at >= p.count) return;
  uint place = at % p.column_words, number = place / p.rows;
  uint word = 0;
  if (number <= (p.bits - 1) / 32) {
    uint element = at / p.column_words * p.rows + place % p.rows;
    uint first_key = p.key.at[0], second_key = p.key.at[1];
    uint start =
        scrambled(element + p.first_element ^ stream_salt(first_key, second_key, p.for_weights, 0));
    uint twist = scrambled(start + stream_salt(first_key, second_key, p.for_weights, 1));
    word = stream_word(uint(p.chances.at[element] * 2147483648.0), start, twist, number);
    word &= 0xffffffffu >> 32 - min(32, p.bits - 32 * number);
  }
  p.result.at[at] = word;
}
