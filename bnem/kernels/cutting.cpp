// Cutting cases into pieces. inference/compiled/cutting.py defines the terms and the layout of a piece.
//
// Which cells are blank is unpredictable, so these loops multiply or add by a test in place of branching.
#include "boundary.h"
#include "graph.h"
#include "vectors.h"

namespace {

using Codes = Array<const int16_t, 2>;  // [variable, case]

// How many cells apart each member's states are, in factors whose last member varies fastest.
void fill_strides(Array<const int32_t> sizes, Array<const int64_t> scope_at, Array<const int32_t> members,
                  Array<int32_t> strides) {
  for (Index factor = 0; factor < scope_at.size() - 1; factor++)
    for (Index member = scope_at[factor + 1] - 1, stride = 1; member >= scope_at[factor]; member--) {
      strides[member] = stride;
      stride *= sizes[members[member]];
    }
}

// Where each case falls in each factor.
struct Located {
  Array<int32_t, 2> offsets;  // [factor, case]
  Array<uint8_t, 2> hidden;   // [factor, case]: how many members are hidden
};

void locate_cases(Graph graph, Codes codes, Located located) {
  for (Index factor = 0; factor < graph.factor_count(); factor++) {
    auto offsets = located.offsets[factor];
    auto hidden = located.hidden[factor];
    offsets.fill(graph.factor_at[factor]);
    hidden.fill(0);
    for (Index member = graph.scope_at[factor]; member < graph.scope_at[factor + 1]; member++) {
      auto states = codes[graph.members[member]];
      int stride = graph.strides[member];
      for (Index i = 0; i < states.size(); i++) {
        offsets[i] += stride * max<int16_t>(states[i], 0);
        hidden[i] += states[i] < 0;
      }
    }
  }
}

// Adds each case's weight to its cell in every factor that it observes whole. T is a number, or one for each replicate.
template <class T> void count_located(Located located, Array<const T> weights, Array<T> counts) {
  // Consecutive cases mostly hit the same cell, and would wait for each other. So a few factors take turns.
  constexpr Index FACTORS_AT_ONCE = 8;
  static constexpr double IF_OBSERVED[] = {0, 1};
  for (Index first = 0; first < located.offsets.size(); first += FACTORS_AT_ONCE) {
    Index end = min(first + FACTORS_AT_ONCE, located.offsets.size());
    for (Index i = 0; i < weights.size(); i++) {
      T weight = weights[i];
      if (!any(weight != 0)) continue;
      for (Index factor = first; factor < end; factor++)
        counts[located.offsets[factor, i]] += weight * IF_OBSERVED[located.hidden[factor, i] == 0];
    }
  }
}

// Adds to each case's total the logs of its cells in the factors that it observes whole.
void add_observed_logs(Located located, Array<const double> logs, Array<double> totals) {
  for (Index factor = 0; factor < located.offsets.size(); factor++)
    for (Index i = 0; i < totals.size(); i++) {
      double own = logs[located.offsets[factor, i]];
      totals[i] += located.hidden[factor, i] ? 0 : own;
    }
}

// Adds each case's weights, one for each replicate, to those of its pieces.
void weigh_pieces_in_lanes(Array<const int32_t> cases, Array<const int32_t> pieces, Array<const Vector> of_cases,
                           Array<Vector> of_pieces) {
  for (Index link = 0; link < cases.size(); link++) of_pieces[pieces[link]] += of_cases[cases[link]];
}

struct Lineage {
  static constexpr int NO_FACTOR = -1, NOBODY = -1, BY_CASE = -2;

  Array<const int32_t> children_first, own_factor, owner;
};

// Clears `pending` for the barren variables, and `hidden` for their own factors.
// A variable is barren if it is blank and every factor that it is in, but its own, belongs to a barren variable.
void drop_barren(Graph graph, Lineage lineage, Codes codes, Array<uint8_t, 2> pending, Array<uint8_t, 2> hidden) {
  Index cases = codes.shape[1];
  auto needed = pending;  // the same memory, until the last loop turns it back
  for (int variable : lineage.children_first) {
    for (Index i = 0; i < cases; i++) needed[variable, i] = codes[variable, i] != BLANK;
    for (int factor : graph.factors_of(variable)) {
      int owner = lineage.owner[factor];
      if (owner == Lineage::NOBODY) needed[variable].fill(1);
      else if (owner != variable && owner != Lineage::BY_CASE)
        for (Index i = 0; i < cases; i++) needed[variable, i] |= needed[owner, i];
    }
  }
  for (int variable : lineage.children_first) {
    int factor = lineage.own_factor[variable];
    if (factor != Lineage::NO_FACTOR)
      for (Index i = 0; i < cases; i++) hidden[factor, i] *= needed[variable, i];
    for (Index i = 0; i < cases; i++) pending[variable, i] = needed[variable, i] & (codes[variable, i] < 0);
  }
}

// A list in an array that has room for it.
struct List {
  Array<int32_t> room;
  Index length = 0;

  void add(int value) { add_if(true, value); }

  // Writes the value in any case, and keeps it by moving the end.
  void add_if(bool wanted, int value) {
    room[length] = value;
    length += wanted;
  }

  void add_all(const List &other) {
    for (Index i = 0; i < other.length; i++) add(other.room[i]);
  }
};

// The parts of a piece's record, while it is being found.
struct Piece {
  List variables, joins, join_offsets, unaries;
};

// Searches breadth first from `seed`. The order depends on the piece alone, so equal pieces get equal records.
void find_piece(const Graph &graph, Codes codes, Array<uint8_t, 2> pending, Located located, Index row, int seed,
                Piece &piece) {
  pending[seed, row] = 0;
  piece.variables.add(seed);
  for (Index visited = 0; visited < piece.variables.length; visited++) {
    int variable = piece.variables.room[visited], code = codes[variable, row];
    Index count_at = piece.unaries.length++;
    if (code <= FIRST_SUBSET) {
      piece.unaries.add(graph.mask_at[FIRST_SUBSET - code]);
      piece.unaries.add(1);
    }
    for (Index touch = graph.touch_at[variable], end = graph.touch_at[variable + 1]; touch < end; touch++) {
      int factor = graph.touched[touch], offset = located.offsets[factor, row], hidden = located.hidden[factor, row];
      piece.unaries.add_if(hidden == 1, offset);
      piece.unaries.add_if(hidden == 1, graph.touched_strides[touch]);
      if (hidden > 1) {
        located.hidden[factor, row] = 0;  // so that its other members do not take it again
        piece.joins.add(factor);
        piece.join_offsets.add(offset);
        for (int other : graph.scope(factor)) {
          piece.variables.add_if(pending[other, row], other);
          pending[other, row] = 0;
        }
      }
    }
    piece.unaries.room[count_at] = (piece.unaries.length - count_at) / 2;
  }
}

// Which of 16 parts a piece is dealt into: a hash of its variables.
int part_of(const Piece &piece) {
  uint32_t mixed = 0;
  for (Index i = 0; i < piece.variables.length; i++) mixed = mixed * 31 + piece.variables.room[i];
  return (mixed * 40503 >> 12) % 16;  // 2^16 over the golden ratio; the low bits are poorly mixed
}

// Writes the record of every piece to `data`, and returns how many there are. Uses up `pending` and `located.hidden`.
Index cut_cases(Graph graph, Codes codes, Array<uint8_t, 2> pending, Located located, Array<int32_t, 2> lists,
                Array<int32_t> data, Array<int64_t> starts, Array<int32_t> cases, Array<uint8_t> parts) {
  List records{data};
  Index count = 0;
  for (Index row = 0; row < codes.shape[1]; row++) {
    List seeds{lists[0]};
    for (int variable = 0; variable < codes.size(); variable++) seeds.add_if(pending[variable, row], variable);
    for (int seed : seeds.room.slice(0, seeds.length)) {
      if (!pending[seed, row]) continue;
      Piece piece{{lists[1]}, {lists[2]}, {lists[3]}, {lists[4]}};
      find_piece(graph, codes, pending, located, row, seed, piece);
      records.add(Shape::HEADER + piece.variables.length + piece.joins.length);
      records.add(piece.variables.length);
      records.add_all(piece.variables);
      records.add_all(piece.joins);
      records.add_all(piece.join_offsets);
      records.add_all(piece.unaries);
      cases[count] = row;
      parts[count] = part_of(piece);
      starts[++count] = records.length;
    }
  }
  return count;
}

}  // namespace

KERNEL(fill_strides)
KERNEL(locate_cases)
KERNEL_NAMED(count_located, count_located<double>)
KERNEL_NAMED(count_located_in_lanes, count_located<Vector>)
KERNEL(add_observed_logs)
KERNEL(weigh_pieces_in_lanes)
KERNEL(drop_barren)
KERNEL(cut_cases)
