// The sweep for pieces of one variable, such as a latent class, with its states in the lanes of a vector.
// `ClassSweeper` in inference/compiled/sweeps.py defines panels and rows.
//
// Its loops are short, so compile with: -fno-vectorize -fno-unroll-loops
#include "boundary.h"
#include "sweep.h"

namespace {

constexpr uint32_t ROW_OF_ONES = 0;

// Lists where each piece's rows start, making their number even. A piece lists its unary factors in the order of the
// graph, so those of a panel come together.
void list_class_rows(Array<const uint32_t> panel_at, Array<const uint32_t> shift, Array<const int32_t> inputs,
                     Array<const int64_t> pieces, Array<uint32_t> rows, Array<int64_t> rows_at) {
  Index end = 0;
  for (Index i = 0; i < pieces.size(); i++) {
    Index panel = -1;
    for (Index unary = 0; unary < inputs[pieces[i]]; unary++) {
      int offset = inputs[pieces[i] + 1 + 2 * unary];
      if (panel_at[offset] != panel) rows[end++] = panel = panel_at[offset];
      rows[end - 1] += shift[offset];
    }
    if (end % 2) rows[end++] = ROW_OF_ONES;
    rows_at[i + 1] = end;
  }
}

struct RowLists {
  Array<const uint32_t> rows;
  Array<const int64_t> rows_at;

  Array<const uint32_t> operator[](Index piece) const { return rows.slice(rows_at[piece], rows_at[piece + 1]); }
};

// Fills the probability of each piece that has weight. If that is at least SAFE, adds weight * posterior to the `sums`
// of its rows. `values` and `sums` are [row, state], and `joints` is room for [piece of a round, state].
// Pieces are swept a round at a time, so that none waits for its own probability to be summed.
template <int Lanes> void expect_classes_in(Array<const double> values, RowLists lists, Array<const double> weights,
                                            Array<double, 2> joints, Array<double> probabilities, Array<double> sums) {
  Index round = joints.shape[0], width = joints.shape[1];
  for (Index first = 0; first < weights.size(); first += round) {
    Index end = min(first + round, weights.size());
    for (Index state = 0; state < width; state += Lanes)
      for (Index piece = first; piece < end; piece++) {
        if (weights[piece] == 0) continue;
        auto rows = lists[piece];
        VectorOf<Lanes> joint = 1;
        for (Index i = 0; i < rows.size(); i += 2)
          joint *= load<Lanes>(values.from(state), rows[i]) * load<Lanes>(values.from(state), rows[i + 1]);
        store(joints[piece - first], state, joint);
        probabilities[piece] += lane_sum(joint);
      }

    for (Index state = 0; state < width; state += Lanes)
      for (Index piece = first; piece < end; piece++) {
        if (probabilities[piece] < SAFE) continue;
        auto rows = lists[piece];
        auto posterior = weights[piece] / probabilities[piece] * load<Lanes>(joints[piece - first], state);
        auto add_to = [&](Index row) { store(sums.from(state), row, load<Lanes>(sums.from(state), row) + posterior); };
        for (Index i = 0; i < rows.size(); i += 2) add_to(rows[i]), add_to(rows[i + 1]);
      }
  }
}

void expect_classes(Array<const double> values, RowLists lists, Array<const double> weights, Array<double, 2> joints,
                    Array<double> probabilities, Array<double> sums) {
  auto sweep = joints.shape[1] % LANES ? expect_classes_in<LANES / 2> : expect_classes_in<LANES>;
  sweep(values, lists, weights, joints, probabilities, sums);
}

// Counts each row's sums in the unary factors that it is the product of. `cells` is [member of the panel, row, state].
void count_class_rows(Array<const double, 2> sums, Array<const int64_t, 3> cells, Array<double> counts) {
  for (Index member = 0; member < cells.shape[0]; member++)
    for (Index row = 0; row < cells.shape[1]; row++)
      if (cells[member, row, 0] < counts.size())  // or else the member gave no factor
        for (Index state = 0; state < cells.shape[2]; state++) counts[cells[member, row, state]] += sums[row, state];
}

}  // namespace

KERNEL(list_class_rows)
KERNEL(expect_classes)
KERNEL(count_class_rows)
