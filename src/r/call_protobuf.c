// Reads a protocol buffer into nested lists, by a schema; R/onnx-schema.R has its form.
#include <string.h>

#include "core/base.h"
#include "r/entry_points.h"

#define MOST_DEPTH 64
#define MOST_OBJECTS 4000000
#define MOST_FIELDS 16

// A kind from 0 on is the place of a message in the schema.
enum { SIGNED = -1, UNSIGNED = -2, FLOAT = -3, DOUBLE = -4, TEXT = -5, BYTES = -6 };
enum { VARINT = 0, EIGHT_BYTES = 1, SIZED = 2, FOUR_BYTES = 5 };
enum { NUMBERS, KINDS, REPEATS };

typedef struct {
  const uint8_t *at, *end;
} span;

typedef struct {
  uint64_t number;
  int wire;
  span body;
} field;

typedef struct {
  SEXP schema;
  int64_t objects;
} reader;

static uint64_t take_varint(span *s) {
  uint64_t value = 0;
  for (int shift = 0; shift < 70 && s->at < s->end; shift += 7) {
    value |= (uint64_t)(*s->at & 127) << shift;
    if (*s->at++ < 128) return value;
  }
  vg_fail(VG_FILE_ERROR, "a number has no end");
}

static span take_bytes(span *s, uint64_t count) {
  if (count > (uint64_t)(s->end - s->at)) vg_fail(VG_FILE_ERROR, "it ends within a field");
  s->at += count;
  return (span){s->at - count, s->at};
}

static field take_field(span *s) {
  const uint64_t key = take_varint(s);
  field f = {key >> 3, (int)(key & 7), *s};
  switch (f.number == 0 ? -1 : f.wire) {
  case VARINT:
    take_varint(s);
    f.body.end = s->at;
    break;
  case EIGHT_BYTES: f.body = take_bytes(s, 8); break;
  case FOUR_BYTES: f.body = take_bytes(s, 4); break;
  case SIZED: f.body = take_bytes(s, take_varint(s)); break;
  default: vg_fail(VG_FILE_ERROR, "it is no protocol buffer");
  }
  return f;
}

static bool is_number(int kind) { return kind < 0 && kind >= DOUBLE; }

static double take_number(span *s, int kind) {
  if (kind == SIGNED) return (double)(int64_t)take_varint(s);
  if (kind == UNSIGNED) return (double)take_varint(s);
  const span bytes = take_bytes(s, kind == FLOAT ? 4 : 8);
  uint64_t bits = 0;
  for (const uint8_t *at = bytes.end; at > bytes.at;) bits = bits << 8 | *--at;
  const union {
    uint32_t bits;
    float value;
  } narrow = {(uint32_t)bits};
  const union {
    uint64_t bits;
    double value;
  } wide = {bits};
  return kind == FLOAT ? narrow.value : wide.value;
}

// Repeated numbers may be packed in one field.
static R_xlen_t count_items(field f, int kind, bool repeats) {
  const int own_wire = kind == FLOAT     ? FOUR_BYTES
                       : kind == DOUBLE  ? EIGHT_BYTES
                       : is_number(kind) ? VARINT
                                         : SIZED;
  if (f.wire == own_wire) return 1;
  if (f.wire != SIZED || !repeats) vg_fail(VG_FILE_ERROR, "a field has the wrong type");
  R_xlen_t count = 0;
  for (; f.body.at < f.body.end; count++) take_number(&f.body, kind);
  return count;
}

// -1 for a field that the schema leaves out.
static int place_of(SEXP numbers, uint64_t number) {
  for (int i = 0; i < LENGTH(numbers); i++) {
    if ((uint64_t)INTEGER(numbers)[i] == number) return i;
  }
  return -1;
}

static SEXP read_text(span s) {
  if (memchr(s.at, 0, s.end - s.at)) vg_fail(VG_FILE_ERROR, "a text holds a zero byte");
  return Rf_mkCharLenCE((const char *)s.at, (int)(s.end - s.at), CE_UTF8);
}

static SEXP read_bytes(span s) {
  SEXP bytes = Rf_allocVector(RAWSXP, s.end - s.at);
  if (s.end > s.at) memcpy(RAW(bytes), s.at, s.end - s.at);
  return bytes;
}

// NOLINTNEXTLINE(misc-no-recursion): the depth is limited.
static SEXP read_message(reader *r, span whole, int message, int depth) {
  if (depth > MOST_DEPTH) vg_fail(VG_FILE_ERROR, "it is nested more than %d deep", MOST_DEPTH);
  SEXP form = VECTOR_ELT(r->schema, message), numbers = VECTOR_ELT(form, NUMBERS);
  const int *kinds = INTEGER(VECTOR_ELT(form, KINDS)),
            *repeats = LOGICAL(VECTOR_ELT(form, REPEATS));
  R_xlen_t counts[MOST_FIELDS] = {0}, filled[MOST_FIELDS] = {0};
  for (span s = whole; s.at < s.end;) {
    const field f = take_field(&s);
    const int i = place_of(numbers, f.number);
    if (i < 0) continue;
    counts[i] += count_items(f, kinds[i], repeats[i]);
    if (counts[i] > 1 && !repeats[i]) vg_fail(VG_FILE_ERROR, "a field occurs twice");
    if (!is_number(kinds[i]) && ++r->objects > MOST_OBJECTS)
      vg_fail(VG_FILE_ERROR, "it has more than %d names and parts", MOST_OBJECTS);
  }
  SEXP out = PROTECT(Rf_allocVector(VECSXP, LENGTH(numbers)));
  Rf_setAttrib(out, R_NamesSymbol, Rf_getAttrib(numbers, R_NamesSymbol));
  for (int i = 0; i < LENGTH(numbers); i++) {
    const SEXPTYPE type = is_number(kinds[i]) ? REALSXP : kinds[i] == TEXT ? STRSXP : VECSXP;
    if (counts[i] > 0) SET_VECTOR_ELT(out, i, Rf_allocVector(type, counts[i]));
  }
  for (span s = whole; s.at < s.end;) {
    field f = take_field(&s);
    const int i = place_of(numbers, f.number);
    if (i < 0) continue;
    SEXP items = VECTOR_ELT(out, i);
    if (is_number(kinds[i])) {
      while (f.body.at < f.body.end) REAL(items)[filled[i]++] = take_number(&f.body, kinds[i]);
    } else if (kinds[i] == TEXT) {
      SET_STRING_ELT(items, filled[i]++, read_text(f.body));
    } else {
      SEXP item =
          kinds[i] == BYTES ? read_bytes(f.body) : read_message(r, f.body, kinds[i], depth + 1);
      SET_VECTOR_ELT(repeats[i] ? items : out, repeats[i] ? filled[i]++ : i, item);
    }
  }
  UNPROTECT(1);
  return out;
}

// The bytes, fewer than 2^31, are of the schema's first message. A field that is absent is NULL.
SEXP call_read_protobuf(SEXP bytes, SEXP schema) {
  reader r = {schema, 0};
  return read_message(&r, (span){RAW(bytes), RAW(bytes) + LENGTH(bytes)}, 0, 1);
}
