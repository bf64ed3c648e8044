// Laying cells out as the lines of a CSV file, for data/writing.py.
#include "boundary.h"

namespace {

// Each cell is a [column, row] span of `texts`, with a byte to spare at its end for the separator.
void write_rows(Array<const uint8_t> texts, Array<const int64_t, 3> spans, uint8_t delimiter, Array<uint8_t> lines) {
  Index size = 0, columns = spans.size();
  for (Index row = 0; row < spans.shape[1]; row++)
    for (Index column = 0; column < columns; column++) {
      Array<const uint8_t> cell = texts.slice(spans[column, row, 0], spans[column, row, 1]);
      __builtin_memcpy(lines.slice(size, size + cell.size()).data, cell.data, cell.size());
      size += cell.size();
      lines[size - 1] = column + 1 < columns ? delimiter : '\n';
    }
}

}  // namespace

KERNEL(write_rows)
