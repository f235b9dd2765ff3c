// The stochastic layer written plainly, as a yardstick: one random draw for each bit. It packs the
// bits in words, keeps the weights' streams, and uses the processor's own population count.
#include <R.h>
#include <Rinternals.h>
#include <stdint.h>

#ifdef __x86_64__
#define WITH_POPCOUNT __attribute__((target("popcnt")))
#else
#define WITH_POPCOUNT
#endif

// SplitMix64 (Steele, Lea and Flood, 2014).
static uint64_t next_draw(uint64_t *state) {
  uint64_t x = *state += 0x9e3779b97f4a7c15U;
  x = (x ^ x >> 30) * 0xbf58476d1ce4e5b9U;
  x = (x ^ x >> 27) * 0x94d049bb133111ebU;
  return x ^ x >> 31;
}

static void encode(uint64_t *streams, const double *chances, int64_t count, int words,
                   uint64_t seed, int threads) {
#pragma omp parallel for num_threads(threads)
  for (int64_t i = 0; i < count; i++) {
    uint64_t state = seed << 32 ^ (uint64_t)i, threshold = (uint64_t)(chances[i] * 0x1p53);
    state = next_draw(&state);
    for (int w = 0; w < words; w++) {
      uint64_t word = 0;
      for (int bit = 0; bit < 64; bit++)
        word |= (uint64_t)(next_draw(&state) >> 11 < threshold) << bit;
      streams[i * words + w] = word;
    }
  }
}

WITH_POPCOUNT static double shared_bits(const uint64_t *a, const uint64_t *b, int64_t words) {
  int64_t count = 0;
  for (int64_t w = 0; w < words; w++) count += __builtin_popcountll(a[w] & b[w]);
  return (double)count;
}

// `chances` has a column for each neuron or sample, and a stream has `words` times 64 bits.
SEXP plain_streams(SEXP chances, SEXP words, SEXP seed, SEXP threads) {
  SEXP streams = Rf_allocVector(RAWSXP, XLENGTH(chances) * Rf_asInteger(words) * 8);
  encode((uint64_t *)RAW(streams), REAL(chances), XLENGTH(chances), Rf_asInteger(words),
         (uint64_t)Rf_asInteger(seed), Rf_asInteger(threads));
  return streams;
}

SEXP plain_counts(SEXP weights, SEXP inputs, SEXP column_words, SEXP threads) {
  const int64_t words = Rf_asInteger(column_words);
  const int neurons = (int)(XLENGTH(weights) / 8 / words),
            batch = (int)(XLENGTH(inputs) / 8 / words);
  const uint64_t *a = (const uint64_t *)RAW(weights), *b = (const uint64_t *)RAW(inputs);
  SEXP counts = Rf_allocMatrix(REALSXP, neurons, batch);
  double *out = REAL(counts);
#pragma omp parallel for num_threads(Rf_asInteger(threads))
  for (int j = 0; j < batch; j++) {
    for (int i = 0; i < neurons; i++)
      out[i + neurons * j] = shared_bits(a + i * words, b + j * words, words);
  }
  return counts;
}
