// Loops over the state codes of a block of cases.
#include "boundary.h"
#include "graph.h"

namespace {

// Python's `out[:] = codes[which]`.
template <class Which> void look_up_codes(Array<const int16_t> codes, Array<const Which> which, Array<int16_t> out) {
  constexpr Index FEW = 12, ROWS = 32;  // for few codes, it is quicker to try each on a vector of rows
  using Wide = Which __attribute__((ext_vector_type(ROWS)));
  using Narrow = int16_t __attribute__((ext_vector_type(ROWS)));
  Index row = 0;
  for (; codes.size() <= FEW && row + ROWS <= which.size(); row += ROWS) {
    Wide wide;
    __builtin_memcpy(&wide, which.slice(row, row + ROWS).data, sizeof wide);
    Narrow indices = __builtin_convertvector(wide, Narrow), found = 0;
    for (int16_t index = 0; index < codes.size(); index++) found |= (indices == index) & codes[index];
    __builtin_memcpy(out.slice(row, row + ROWS).data, &found, sizeof found);
  }
  for (; row < which.size(); row++) out[row] = codes[which[row]];
}

// [task]: a row of `which`, one of `out`, and how many of the codes are theirs.
struct LookUps {
  Array<const int64_t> from, to, codes;
};

// The same for several rows, whose codes lie end to end. The rows of `which` may be longer than those of `out`.
void look_up_rows(Array<const int16_t> codes, Array<const int16_t, 2> which, LookUps tasks, Array<int16_t, 2> out) {
  for (Index task = 0, first = 0; task < tasks.codes.size(); first += tasks.codes[task++])
    look_up_codes(codes.slice(first, first + tasks.codes[task]), which[tasks.from[task]].slice(0, out.shape[1]),
                  out[tasks.to[task]]);
}

// Whether each code fits in a signed byte.
bool fit_in_bytes(Array<const int16_t> codes) {
  uint16_t all = 0;
  for (int16_t code : codes) all |= code + 128;
  return all < 256;
}

// Python's `blanks[:] = (codes == BLANK).sum(axis=1)`.
void count_blanks(Array<const int16_t, 2> codes, Array<double> blanks) {
  for (Index variable = 0; variable < codes.size(); variable++) {
    int32_t count = 0;
    for (int16_t code : codes[variable]) count += code == BLANK;
    blanks[variable] = count;
  }
}

}  // namespace

KERNEL_NAMED(look_up_int16, look_up_codes<int16_t>)
KERNEL_NAMED(look_up_int32, look_up_codes<int32_t>)
KERNEL(look_up_rows)
KERNEL(fit_in_bytes)
KERNEL(count_blanks)
