// Laying cells out as the lines of a CSV file, for data/writing.py.
#include "boundary.h"

namespace {

// Texts end to end, each with a byte to spare at its end for the separator, and which of them each row holds.
struct Column {
  Array<const uint8_t> texts;
  Array<const int64_t> starts, which;

  Array<const uint8_t> operator[](Index row) const { return texts.slice(starts[which[row]], starts[which[row] + 1]); }
};

// Adds the size of each of a column's cells to that of its line.
void measure_cells(Column column, Array<int64_t> sizes) {
  for (Index row = 0; row < sizes.size(); row++) sizes[row] += column[row].size();
}

// Writes each cell and a separator where its line has got to, and moves that on.
void write_cells(Column column, uint8_t separator, Array<int64_t> ends, Array<uint8_t> lines) {
  for (Index row = 0; row < ends.size(); row++) {
    Array<const uint8_t> cell = column[row];
    __builtin_memcpy(lines.slice(ends[row], ends[row] + cell.size()).data, cell.data, cell.size());
    ends[row] += cell.size();
    lines[ends[row] - 1] = separator;
  }
}

}  // namespace

KERNEL(measure_cells)
KERNEL(write_cells)
