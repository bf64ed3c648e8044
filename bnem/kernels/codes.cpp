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
KERNEL(count_blanks)
