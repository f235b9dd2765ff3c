// For kernels that pass over each column a few times, with a few lanes to a column. A very long
// column is cut into parts, with a group for each and a launch for each pass. A pass then leaves
// its part's result in a note, and the later ones combine the notes of the whole column.
// The push constants `p` start with: Floats notes; uint extent, columns, part_length, parts.

// The pass that this launch makes, from 1, or 0 for all of them over whole columns.
layout(constant_id = 8) const uint PHASE = 0;

// The rows are none past the last column.
uint column, part, first_row, end_row;

void locate_column(uint lanes) {
  if (PHASE == 0) {
    column = group_index() * (GROUP_SIZE / lanes) + gl_LocalInvocationID.x / lanes;
    part = first_row = 0;
    end_row = p.extent;
  } else {
    column = group_index() / p.parts;
    part = group_index() % p.parts;
    first_row = part * p.part_length;
    end_row = min(p.extent, first_row + p.part_length);
  }
  if (column >= p.columns) end_row = 0;
}

bool makes_pass(uint pass) { return PHASE == 0 || PHASE == pass; }

// A note has four fields.
void write_note(uint field, float value) {
  if (gl_LocalInvocationID.x == 0 && column < p.columns)
    p.notes.at[4 * group_index() + field] = value;
}

// Both give this lane's share of an earlier pass's notes.
#define FOR_NOTES(pass)                                                                            \
  for (uint i = gl_LocalInvocationID.x; PHASE > pass && column < p.columns && i < p.parts;         \
       i += GROUP_SIZE)

float noted_sum(uint pass, uint field) {
  precise float sum = 0.0;
  FOR_NOTES(pass) sum += p.notes.at[4 * (column * p.parts + i) + field];
  return sum;
}

float noted_peak(uint pass, uint field) {
  float peak = -INFINITY;
  FOR_NOTES(pass) peak = max(peak, p.notes.at[4 * (column * p.parts + i) + field]);
  return peak;
}
