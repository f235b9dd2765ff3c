#include "r/walk.h"

#include <R_ext/Utils.h>
#include <Rversion.h>
#include <string.h>

#include "r/cell.h"
#include "r/entry_points.h"

typedef struct {
  r_visitor visit;
  void *context;
} walker;

// Source references lead to the environment of a whole file, which no result depends on.
static SEXP walk_attribute(SEXP name, SEXP value, void *data) {
  static SEXP srcref, srcfile, whole;
  if (!srcref) {
    srcref = Rf_install("srcref");
    srcfile = Rf_install("srcfile");
    whole = Rf_install("wholeSrcref");
  }
  const walker *w = data;
  if (name != srcref && name != srcfile && name != whole && name != R_ClassSymbol)
    r_walk(value, w->visit, w->context);
  return NULL;
}

void r_walk(SEXP value, r_visitor visit, void *context) {
  if (value == R_NilValue || !visit(value, context)) return;
  R_CheckStack();
  if (TYPEOF(value) == VECSXP || TYPEOF(value) == EXPRSXP) {
    for (R_xlen_t i = 0; i < XLENGTH(value); i++) r_walk(VECTOR_ELT(value, i), visit, context);
  }
  for (SEXP rest = value; TYPEOF(rest) == LANGSXP || TYPEOF(rest) == LISTSXP; rest = CDR(rest))
    r_walk(CAR(rest), visit, context);
  walker w = {visit, context};
#if R_VERSION >= R_Version(4, 6, 0)
  R_mapAttrib(value, walk_attribute, &w);
#else
  for (SEXP rest = ATTRIB(value); rest != R_NilValue; rest = CDR(rest))
    walk_attribute(TAG(rest), CAR(rest), &w);
#endif
}

// `last` is the end of a pairlist.
static void append(void *last, SEXP part) {
  *(SEXP *)last = SETCDR(*(SEXP *)last, Rf_cons(part, R_NilValue));
}

static SEXP collected(SEXP value, r_visitor collect) {
  SEXP head = PROTECT(Rf_cons(R_NilValue, R_NilValue)), last = head;
  r_walk(value, collect, (void *)&last);
  SEXP list = Rf_PairToVectorList(CDR(head));
  UNPROTECT(1);
  return list;
}

static bool collect_reference(SEXP part, void *last) {
  if (TYPEOF(part) == CLOSXP || TYPEOF(part) == ENVSXP) append(last, part);
  return true;
}

// The functions and the environments in a value, as a list.
SEXP call_references_in(SEXP value) { return collected(value, collect_reference); }

static bool has_class_among(SEXP x, const char *const *names) {
  SEXP classes = Rf_getAttrib(x, R_ClassSymbol);
  for (; Rf_xlength(classes) > 0 && *names; names++) {
    if (strcmp(CHAR(STRING_ELT(classes, 0)), *names) == 0) return true;
  }
  return false;
}

static bool collect_lead(SEXP part, void *last) {
  static const char *const definitions[] = {"classRepresentation", "refClassRepresentation",
                                            "ClassUnionRepresentation", "refObjectGenerator", NULL};
  static const char *const plain[] = {"factor", "ordered",  "data.frame", "Date",      "POSIXct",
                                      "table",  "difftime", "tbl_df",     "ag_stored", NULL};
  const int type = TYPEOF(part);
  if (Rf_isObject(part) && has_class_among(part, definitions)) return false;
  if (type == ENVSXP ? !r_is_tensor(part)
                     : type == CLOSXP || type == LANGSXP || type == SYMSXP ||
                           (Rf_isObject(part) && !has_class_among(part, plain)))
    append(last, part);
  return type != LANGSXP;
}

SEXP r_leads_in(SEXP value) { return collected(value, collect_lead); }

SEXP call_leads_in(SEXP value) { return r_leads_in(value); }

typedef struct {
  SEXP *called, *others, *leads;
} code_parts;

static bool is_call_of(SEXP code, SEXP function) { return CAR(code) == function; }

static bool may_be_name(SEXP text) {
  enum { MOST_BYTES = 256 };
  if (text == NA_STRING || LENGTH(text) == 0 || LENGTH(text) > MOST_BYTES) return false;
  for (const char *letter = CHAR(text); *letter; letter++) {
    if ((unsigned char)*letter > 127) return false;
  }
  return true;
}

static void collect_code(SEXP code, const code_parts *parts, bool is_called) {
  R_CheckStack();
  if (TYPEOF(code) == SYMSXP && code != R_MissingArg) {
    append((void *)(is_called ? parts->called : parts->others), PRINTNAME(code));
  } else if (TYPEOF(code) == STRSXP && XLENGTH(code) == 1) {
    SEXP text = STRING_ELT(code, 0);
    if (may_be_name(text)) append((void *)parts->others, text);
  } else if (TYPEOF(code) == LANGSXP || TYPEOF(code) == LISTSXP) {
    if (TYPEOF(code) == LANGSXP && Rf_isObject(code))
      collect_code(Rf_getAttrib(code, Rf_install(".Environment")), parts, false);
    const bool is_field = is_call_of(code, R_DollarSymbol) || is_call_of(code, Rf_install("@"));
    const bool is_exported = is_call_of(code, R_DoubleColonSymbol);
    int position = 0;
    for (SEXP rest = code; rest != R_NilValue; rest = CDR(rest), position++) {
      if ((is_field && position == 2) || (is_exported && position == 1)) continue;
      collect_code(CAR(rest), parts, is_exported || (position == 0 && TYPEOF(code) == LANGSXP));
    }
  } else if (TYPEOF(code) != SYMSXP && !Rf_inherits(code, "srcref")) {
    r_walk(code, collect_lead, (void *)parts->leads);
  }
}

static SEXP as_text(SEXP pairs) {
  SEXP text = Rf_allocVector(STRSXP, Rf_xlength(pairs));
  for (R_xlen_t i = 0; pairs != R_NilValue; pairs = CDR(pairs))
    SET_STRING_ELT(text, i++, CAR(pairs));
  return text;
}

// For a list of pieces of code: the names that they call, their other names and short strings, and
// the leads among the values that were put into them.
SEXP call_parts_of_code(SEXP pieces) {
  const char *names[] = {"called", "others", "leads", ""};
  SEXP found = PROTECT(Rf_mkNamed(VECSXP, names)), last[3];
  for (int i = 0; i < 3; i++) last[i] = SET_VECTOR_ELT(found, i, Rf_cons(R_NilValue, R_NilValue));
  for (R_xlen_t i = 0; i < XLENGTH(pieces); i++)
    collect_code(VECTOR_ELT(pieces, i), &(code_parts){last, last + 1, last + 2}, false);
  for (int i = 0; i < 3; i++) {
    SEXP pairs = CDR(VECTOR_ELT(found, i));
    SET_VECTOR_ELT(found, i, i < 2 ? as_text(pairs) : Rf_PairToVectorList(pairs));
  }
  UNPROTECT(1);
  return found;
}
