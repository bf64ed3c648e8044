// Splitting regular CSV into cells, and deduplicating each column's cells. See data/sources/csv_readers.py.
#include <math.h>

#include "boundary.h"

namespace {

using Text = Array<const uint8_t>;

constexpr Index IRREGULAR = -1, TABLE_FULL = -2;  // in place of a position or a count, as in csv_readers.py
constexpr Index WORD = 8, WINDOW = 64;            // bytes that are read at once

constexpr Index RECENT_BITS = 7;                     // as in csv_readers.py
constexpr uint64_t MULTIPLIER = 0x2545F4914F6CDD1D;  // odd and well mixed; a hash is a product's high bits

template <int Count> using Bytes = uint8_t __attribute__((ext_vector_type(Count)));

// The bytes from `at` on, as a word or a vector. Those past the end of the text are 0.
template <class T> T read(Text text, Index at) {
  T bytes;
  if (at + Index(sizeof(T)) <= text.size()) [[likely]] {
    __builtin_memcpy(&bytes, text.from(at).data, sizeof(T));
    return bytes;
  }
  uint8_t last[sizeof(T)] = {};
  for (Index i = at; i < text.size(); i++) last[i - at] = text[i];
  return __builtin_bit_cast(T, last);
}

// The result of comparing a window's bytes, as one bit for each.
uint64_t bits_of(auto comparison) {
  using Bits = bool __attribute__((ext_vector_type(WINDOW)));
  return __builtin_bit_cast(uint64_t, __builtin_convertvector(comparison, Bits));
}

// A bit for each byte of the window at `at` that is `wanted` or ends a line.
uint64_t stops(Text text, Index at, uint8_t wanted) {
  auto bytes = read<Bytes<WINDOW>>(text, at);
  return bits_of((bytes == wanted) | (bytes == uint8_t('\n')) | (bytes == uint8_t('\r')));
}

// The positions of the delimiters and line ends, in turn. Asking for one past the text's last newline is an error.
struct Separators {
  Text text;
  uint8_t delimiter;
  Index window;        // the last that was read
  uint64_t ahead = 0;  // those of the window that have not been given

  Index next() {
    while (!ahead) ahead = stops(text, window += WINDOW, delimiter);
    Index position = window + __builtin_ctzll(ahead);
    ahead &= ahead - 1;  // clears the lowest bit
    return position;
  }
};

// The next quote from `at` on, or IRREGULAR if the line ends first.
Index next_quote(Text text, Index at) {
  uint64_t found;
  while (!(found = stops(text, at, '"'))) at += WINDOW;
  at += __builtin_ctzll(found);
  return text[at] == '"' ? at : IRREGULAR;
}

struct Cell {
  Index start, end;

  Index length() const { return end - start; }
};

// Up to a word of a cell's bytes, from `offset` on.
uint64_t word_of(Text text, Cell cell, Index offset = 0) {
  Index spare_bits = 8 * max<Index>(WORD - (cell.length() - offset), 0);
  return spare_bits < 64 ? read<uint64_t>(text, cell.start + offset) & ~0ULL >> spare_bits : 0;
}

// The distinct cells of some columns, in one hash table. A taken slot sends a cell to the next.
struct DistinctCells {
  Array<uint64_t> slots;    // a power of two of them, each with the fields below
  Array<int32_t, 2> found;  // [distinct cell]: its column, start and end. It is too short to fill the slots.
  Array<int32_t> counts;    // [column]: its distinct cells
  Index total;

  // The cell's first word; its length and its column, or 0 in an empty slot; where it is; its index in its column.
  enum { HEAD, KEY, START, INDEX, FIELDS };

  // The index of a cell among the distinct ones of its column, or TABLE_FULL.
  [[gnu::noinline]] Index index_of(Text text, Cell cell, Index column) {
    uint64_t head = word_of(text, cell), key = cell.length() << 32 | (column + 1);
    uint64_t hash = (head ^ key * MULTIPLIER) * MULTIPLIER;
    for (Index at = WORD; at < cell.length(); at += WORD)
      hash = (hash ^ hash >> 32 ^ word_of(text, cell, at)) * MULTIPLIER;

    for (Index at = hash >> __builtin_clzll(slots.size() - 1) & -FIELDS;; at = (at + FIELDS) & (slots.size() - 1)) {
      Array<uint64_t> slot = slots.slice(at, at + FIELDS);
      if (slot[KEY] == key && slot[HEAD] == head && same_tail(text, cell, slot[START])) return slot[INDEX];
      if (slot[KEY]) continue;
      if (total == found.size()) return TABLE_FULL;
      found[total, 0] = column, found[total, 1] = cell.start, found[total, 2] = cell.end;
      total++;
      slot[HEAD] = head, slot[KEY] = key, slot[START] = cell.start;
      return slot[INDEX] = counts[column]++;
    }
  }

  // Whether the cell, after its first word, equals the one of the same length at `other`.
  static bool same_tail(Text text, Cell cell, Index other) {
    for (Index at = WORD; at < cell.length(); at += WORD)
      if (word_of(text, cell, at) != word_of(text, {other, other + cell.length()}, at)) return false;
    return true;
  }
};

// Where the cells of some rows lie: cell i is between the positions before[i] and after[i].
struct Bounds {
  Array<int32_t> before, after;
  bool are_plain = false;  // the rows have no quotes

  Cell operator[](Index i) const { return {before[i] + 1, after[i]}; }
};

// A *short* cell fits in a word with the separator or quote behind it. That byte is never 0, so the word also tells
// the length. Two caches of a column's short cells spare most of them the hash table.
bool is_short(Cell cell) { return cell.length() < WORD; }

uint64_t mask_of(Cell cell) {
  static constexpr uint64_t MASKS[] = {~0ULL >> 56, ~0ULL >> 48, ~0ULL >> 40, ~0ULL >> 32,
                                       ~0ULL >> 24, ~0ULL >> 16, ~0ULL >> 8,  ~0ULL};  // quicker than shifting
  return MASKS[cell.length()];
}

// The text must go on for a word from there.
uint64_t word_at(Text text, Index at) {
  uint64_t word;
  __builtin_memcpy(&word, text.slice(at, at + WORD).data, WORD);
  return word;
}

// The cache for a column with few distinct cells, each of which is tried on a vector of rows. It is for rows without
// quotes, in which a cell is known by the word that it starts with.
struct FirstCells {
  Array<uint64_t> words, masks;  // [index]. A long cell has the mask 0.

  // Fills `which`, and says whether every cell was among the first `count`. `before` starts at the column's first.
  template <class Which>
  bool look_up(Text text, Array<const int32_t> before, Index width, Index count, Array<Which> which) const {
    constexpr int ROWS = 16;
    using Words = uint64_t __attribute__((ext_vector_type(ROWS)));
    using Indices = Which __attribute__((ext_vector_type(ROWS)));
    if (count > words.size() || which.size() % ROWS) return false;
    for (uint64_t mask : masks.slice(0, count))
      if (!mask) return false;
    Indices all = 0;
    for (Index row = 0, i = 0; row < which.size(); row += ROWS) {
      Words starts, found = ~0ULL;
#pragma unroll
      for (int lane = 0; lane < ROWS; lane++, i += width) starts[lane] = word_at(text, Index{before[i]} + 1);
#pragma nounroll
      for (Index index = 0; index < count; index++)
        found = (starts & masks[index]) == words[index] ? Words(index) : found;
      Indices indices = __builtin_convertvector(found, Indices);
      __builtin_memcpy(which.slice(row, row + ROWS).data, &indices, sizeof indices);
      all |= indices;
    }
    return __builtin_reduce_or(all) >= 0;
  }

  void add(Text text, Cell cell, Index index) const {
    if (index < words.size()) words[index] = word_at(text, cell.start) & (masks[index] = mask_of(cell));
  }
};

// The cache for any other, in which a word's hash is its place.
struct RecentCells {
  Array<uint64_t> words, indices;  // [place]

  static Index place_of(uint64_t word) { return word * MULTIPLIER >> (64 - RECENT_BITS); }

  // Fills `which` from `row` on, and returns the row of the first cell that is not here.
  // It calls nothing, so that all its variables stay in registers.
  [[gnu::noinline]] Index look_up(Text text, const Bounds &bounds, Index field, Index width, Index row,
                                  const auto &which) const {
    for (Index i = row * width + field; row < which.size(); row++, i += width) {
      Cell cell = bounds[i];
      if (!is_short(cell)) break;
      uint64_t word = word_at(text, cell.start) & mask_of(cell);
      if (words[place_of(word)] != word) break;
      which[row] = indices[place_of(word)];
    }
    return row;
  }

  void add(Text text, Cell cell, Index index) const {
    uint64_t word = word_at(text, cell.start) & mask_of(cell);
    words[place_of(word)] = word, indices[place_of(word)] = index;
  }
};

// Finds the index of each cell of one column among its distinct ones. Returns false if the table is full.
bool deduplicate(Text text, Bounds bounds, Index field, Index width, Index column, DistinctCells &distinct,
                 FirstCells first, RecentCells recent, auto which) {
  bool has_words = which.size() && bounds[(which.size() - 1) * width + field].start + WORD <= text.size();
  if (has_words && bounds.are_plain &&
      first.look_up(text, bounds.before.from(field), width, distinct.counts[column], which))
    return true;
  for (Index row = 0; row < which.size(); row++) {
    if (has_words && (row = recent.look_up(text, bounds, field, width, row, which)) == which.size()) break;
    Cell cell = bounds[row * width + field];
    if ((which[row] = distinct.index_of(text, cell, column)) == TABLE_FULL) return false;
    if (has_words && is_short(cell)) first.add(text, cell, which[row]), recent.add(text, cell, which[row]);
  }
  return true;
}

using Positions = int32_t __attribute__((ext_vector_type(8)));

// For each value of a byte, the positions of its set bits, and then zeros.
constexpr struct SetBits {
  int32_t positions[256][8] = {};

  constexpr SetBits() {
    for (int byte = 0; byte < 256; byte++)
      for (int bit = 0, count = 0; bit < 8; bit++)
        if (byte >> bit & 1) positions[byte][count++] = bit;
  }

  Positions operator[](uint8_t byte) const { return __builtin_bit_cast(Positions, positions[byte]); }
} SET_BITS;

// Cuts a text that ends in a newline into rows of `width` cells, a few rows at a time.
struct Splitter {
  Text text;
  uint8_t delimiter;
  Index width;
  Index at = 0, line = 0;  // where the next row starts

  // Splits rows for as long as they have no quote or carriage return, until `lines` is full. Returns their number.
  // It lists the separators into `ends`, which has room for a window more.
  [[gnu::noinline]] Index split_plain(Array<int32_t> ends, Array<int64_t> lines) {
    Index count = 0, newlines = 0;
    for (Index window = at; count < lines.size() * width && window < text.size(); window += WINDOW) {
      auto bytes = read<Bytes<WINDOW>>(text, window);
      if (bits_of((bytes == uint8_t('"')) | (bytes == uint8_t('\r')))) break;
      uint64_t line_ends = bits_of(bytes == uint8_t('\n')), found = line_ends | bits_of(bytes == delimiter);
      newlines += __builtin_popcountll(line_ends);
      for (int byte = 0; byte < WINDOW / 8; byte++, found >>= 8) {  // what lands past the count is overwritten
        Positions positions = SET_BITS[found] + int32_t(window + 8 * byte);
        __builtin_memcpy(ends.slice(count, count + 8).data, &positions, sizeof positions);
        count += __builtin_popcount(uint8_t(found));
      }
    }
    Index rows = min(count / width, lines.size());
    for (Index i = rows * width; i < count; i++) newlines -= text[ends[i]] == '\n';
    if (newlines != rows) return 0;
    for (Index row = 0; row < rows; row++)
      if (text[ends[row * width + width - 1]] != '\n') return 0;
    for (Index row = 0; row < rows; row++) lines[row] = line++;
    if (rows) at = ends[rows * width - 1] + 1;
    return rows;
  }

  // Splits any regular rows, until `lines` is full. Returns their number, or IRREGULAR.
  // A quoted cell is taken without its quotes, unless it holds others.
  [[gnu::noinline]] Index split(Bounds bounds, Array<int64_t> lines) {
    Separators separators{text, delimiter, at - WINDOW};
    Index rows = 0, start = at;
    for (; start < text.size() && rows < lines.size(); line++) {
      Index end_of_empty = start + (text[start] == '\r');
      if (width > 1 && text[end_of_empty] == '\n') {  // with one column, an empty line is a row
        while (separators.next() < end_of_empty) continue;
        start = end_of_empty + 1;
        continue;
      }
      for (Index i = rows * width, last = i + width - 1; i <= last; i++) {
        Index end = separators.next(), pairs = 0;  // of quotes
        if (text[start] == '"') {
          Index closed = start;
          for (; text[closed] == '"'; closed++, pairs++)  // a doubled quote closes the cell and opens it again
            if ((closed = next_quote(text, closed + 1)) == IRREGULAR) return IRREGULAR;
          while (end < closed) end = separators.next();
          if (end != closed) return IRREGULAR;
        }
        bounds.before[i] = start - 1 + (pairs == 1);
        bounds.after[i] = end - (pairs == 1);
        if (i == last && text[end] == '\r' && text[end + 1] == '\n') end = separators.next();
        if (text[end] != (i == last ? '\n' : delimiter)) return IRREGULAR;
        start = end + 1;
      }
      lines[rows++] = line;
    }
    at = start;
    return rows;
  }
};

// What is wanted of the rows, and where it goes.
template <class Which> struct Columns {
  Array<const int64_t> as_text, as_floats;  // [column]: its field in a row
  Array<Which, 2> which;                    // [text column, row]: the index of the cell among the distinct ones
  Array<int32_t, 3> spans;                  // [float column, row]: the cell's start and end
  Array<int64_t> lines;                     // [row]: its line, from 0
};

// Room for the bounds of a few rows, whose text then stays in the processor's cache while each column is read.
struct Scratch {
  Index rows;
  Array<int32_t> before, after;
  Array<uint64_t, 3> first, recent;  // [text column]: the two arrays of its FirstCells, and of its RecentCells
};

// Reads a text that ends in a newline. Returns the number of rows, or IRREGULAR, or TABLE_FULL.
template <class Which> Index scan_rows(Text text, uint8_t delimiter, Index width, Columns<Which> columns,
                                       Scratch scratch, DistinctCells distinct) {
  Splitter splitter{text, delimiter, width};
  Index first = 0;
  while (splitter.at < text.size()) {
    Array<int64_t> lines = columns.lines.slice(first, min(first + scratch.rows, columns.lines.size()));
    if (!lines.size()) return IRREGULAR;
    Bounds bounds{scratch.before, scratch.before.from(1), true};
    bounds.before[0] = splitter.at - 1;
    Index rows = splitter.split_plain(bounds.after, lines);
    if (!rows) rows = splitter.split(bounds = {scratch.before, scratch.after}, lines);
    if (rows == IRREGULAR) return IRREGULAR;

    for (Index column = 0; column < columns.as_text.size(); column++) {
      Array<Which> which = columns.which[column].slice(first, first + rows);
      FirstCells first_cells{scratch.first[column, 0], scratch.first[column, 1]};
      RecentCells recent{scratch.recent[column, 0], scratch.recent[column, 1]};
      if (!deduplicate(text, bounds, columns.as_text[column], width, column, distinct, first_cells, recent, which))
        return TABLE_FULL;
    }
    for (Index column = 0; column < columns.as_floats.size(); column++)
      for (Index row = 0; row < rows; row++) {
        Cell cell = bounds[row * width + columns.as_floats[column]];
        columns.spans[column, first + row, 0] = cell.start;
        columns.spans[column, first + row, 1] = cell.end;
      }
    first += rows;
  }
  return first;
}

Index count_newlines(Text text) {
  Index count = 0;
  for (Index at = 0; at < text.size(); at += WINDOW)
    count += __builtin_popcountll(bits_of(read<Bytes<WINDOW>>(text, at) == uint8_t('\n')));
  return count;
}

// The same if the text is ASCII and has no quotes, and otherwise 0.
Index count_plain_lines(Text text) {
  Index count = 0;
  for (Index at = 0; at < text.size(); at += WINDOW) {
    auto bytes = read<Bytes<WINDOW>>(text, at);
    if (bits_of((bytes == uint8_t('"')) | (bytes >= uint8_t(0x80)))) return 0;
    count += __builtin_popcountll(bits_of(bytes == uint8_t('\n')));
  }
  return count;
}

// Deduplicates the cells of one column. Returns their number, or TABLE_FULL.
Index deduplicate_cells(Text text, Array<const int32_t, 2> spans, DistinctCells distinct, Array<int32_t> which) {
  for (Index row = 0; row < spans.size(); row++)
    if ((which[row] = distinct.index_of(text, {spans[row, 0], spans[row, 1]}, 0)) == TABLE_FULL) return TABLE_FULL;
  return spans.size();
}

// The cell in a row of a column's spans. In a wide file those lie far apart, so a later one is fetched meanwhile.
Cell cell_at(Text text, Array<const int32_t, 2> spans, Index row) {
  constexpr Index AHEAD = 16;
  __builtin_prefetch(text.data + spans[min(row + AHEAD, spans.size() - 1), 0]);
  return {spans[row, 0], spans[row, 1]};
}

// Writes cells one on each line, as they read without CSV's quoting, and where each starts and the last ends.
void join_cells(Text text, Array<const int32_t, 2> spans, Array<uint8_t> joined, Array<int64_t> starts) {
  Index size = starts[0] = 0;
  for (Index row = 0; row < spans.size(); row++) {
    Cell cell = cell_at(text, spans, row);
    bool quoted = cell.length() && text[cell.start] == '"';
    for (Index at = cell.start + quoted; at < cell.end - quoted; at += 1 + (quoted && text[at] == '"'))
      joined[size++] = text[at];
    joined[size++] = '\n';
    starts[row + 1] = size;
  }
}

// A plain number is [sign] digits [. digits] [e [sign] digits], and is too short to overflow or underflow.
constexpr Index LONGEST_NUMBER = 31, MOST_EXPONENT_DIGITS = 2;
constexpr Index SHAPES = (LONGEST_NUMBER + 1) * (LONGEST_NUMBER + 1) * 8;

bool is_sign(uint8_t byte) { return (byte == '-') | (byte == '+'); }

// How a plain number is written, as a code that is the same for 1.50 and 2.75. It is 0 for any other cell.
Index shape_of(Text text, Cell cell) {
  if (cell.length() == 0 || cell.length() > LONGEST_NUMBER) return 0;
  uint64_t no_digits = bits_of(read<Bytes<WINDOW>>(text, cell.start) - uint8_t('0') > uint8_t(9));
  Index at = cell.start + is_sign(text[cell.start]);
  auto skip_digits = [&] {  // a cell is followed by a separator or a quote, and so by no digit
    Index digits = __builtin_ctzll(no_digits >> (at - cell.start));
    at += digits;
    return digits;
  };
  auto skip = [&](bool matches) { return matches && at < cell.end && ++at; };

  bool starts_with_zero = text[at] == '0';
  Index before = skip_digits();
  bool has_point = skip(text[at] == '.');
  Index after = skip_digits();
  bool has_exponent = skip(text[at] == 'e' || text[at] == 'E');
  if (has_exponent) {
    skip(is_sign(text[at]));
    if (Index digits = skip_digits(); digits == 0 || digits > MOST_EXPONENT_DIGITS) return 0;
  }
  if (at != cell.end || before + after == 0) return 0;
  return 8 * (before * (LONGEST_NUMBER + 1) + after) + 4 * has_point + 2 * has_exponent + starts_with_zero;
}

// The float nearest to a plain number that is short and has no exponent, or else NaN. Its digits and its power of ten
// are then both exact as floats, so their quotient is rounded only once.
double short_number(Text text, Cell cell) {
  constexpr Index MOST_BYTES = 15;
  if (cell.length() > MOST_BYTES) return NAN;
  int64_t digits = 0, power = 0;  // 0 until the point
  for (uint8_t byte : text.slice(cell.start + is_sign(text[cell.start]), cell.end)) {
    if (byte > '9') return NAN;
    if (byte == '.') power = 1;
    else digits = 10 * digits + (byte - '0'), power *= 10;
  }
  return copysign(double(digits) / max<int64_t>(power, 1), text[cell.start] == '-' ? -1.0 : 1.0);
}

// Sets each cell's shape, and its value if it is a short number, or else NaN.
void read_short_numbers(Text text, Array<const int32_t, 2> spans, Array<int16_t> shapes, Array<double> values) {
  for (Index row = 0; row < spans.size(); row++) {
    Cell cell = cell_at(text, spans, row);
    shapes[row] = shape_of(text, cell);
    values[row] = shapes[row] ? short_number(text, cell) : NAN;
  }
}

// Copies some plain numbers into the two buffers of an Arrow string array. `bytes` has room for a window more.
void gather_numbers(Text text, Array<const int32_t, 2> spans, Array<int32_t> offsets, Array<uint8_t> bytes) {
  Index size = offsets[0] = 0;
  for (Index row = 0; row < spans.size(); row++) {
    Cell cell{spans[row, 0] + (text[spans[row, 0]] == '+'), spans[row, 1]};
    auto number = read<Bytes<LONGEST_NUMBER + 1>>(text, cell.start);
    __builtin_memcpy(bytes.slice(size, size + WINDOW).data, &number, sizeof number);
    offsets[row + 1] = size += cell.length();
  }
}

// Marks the first unmarked cell of each shape. A marked one, such as the token -99, may be no number at all.
void mark_first_of_each_shape(Array<const int16_t> shapes, Array<bool> marked) {
  bool room[SHAPES] = {true};  // 0 is no shape
  Array<bool> seen{room, {SHAPES}};
  for (Index row = 0; row < shapes.size(); row++)
    if (!seen[shapes[row]] && !marked[row]) seen[shapes[row]] = marked[row] = true;
}

}  // namespace

KERNEL_NAMED(scan_rows_int16, scan_rows<int16_t>)
KERNEL_NAMED(scan_rows_int32, scan_rows<int32_t>)
KERNEL(count_newlines)
KERNEL(count_plain_lines)
KERNEL(deduplicate_cells)
KERNEL(join_cells)
KERNEL(read_short_numbers)
KERNEL(gather_numbers)
KERNEL(mark_first_of_each_shape)
