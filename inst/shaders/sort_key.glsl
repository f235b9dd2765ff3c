// An unsigned number that rises with an f32 or i32 element, or falls. Zeros of both signs tie.
uint sort_key(uint bits, bool is_integer, bool descending, bool nan_first) {
  const uint SIGN = 0x80000000u;
  if (!is_integer && (bits & ~SIGN) > 0x7f800000u) return nan_first ? 0u : ~0u;
  uint key = !is_integer && bits >= SIGN ? 0u - bits : bits ^ SIGN;
  return descending ? ~key : key;
}
