// Variable elimination on a piece: collect towards the last step of its program, then distribute back.
//
// `Sweep` is written once. Its Arithmetic says what a product and a sum are, of probabilities or of their logarithms.
// Its Inputs say where the factors are: those of one piece, as numbers or as a vector of replicates, or those of a
// vector of different pieces.
//
// No factor exceeds 1, so whatever underflows is worth under 1e-308 of the result. A piece whose probability is at
// least SAFE has therefore lost nothing, and any other is done again in logarithms. Rescaling alone would lose a state
// that early evidence makes 1e-400 times less likely and later evidence restores.
#pragma once

#include <math.h>

#include "programs.h"
#include "vectors.h"

constexpr double SAFE = 1e-250;

// A call within a sweep would cost more than its work. With every index checked, inlining all takes long to compile.
#if defined(__OPTIMIZE__) && !defined(CHECKED)
#pragma clang attribute push(__attribute__((always_inline)), apply_to = function)
#else
#pragma clang attribute push
#endif

// The three kinds of Arithmetic. `sum_out` gives the message of a row of a product. It leaves the row proportional to
// the probabilities of its states, and `scale` is what makes that row sum to its posterior.

struct Probabilities {
  static constexpr double ONE = 1;

  template <class T> static T times(T a, T b) { return a * b; }

  template <class T> static T sum_out(Array<T> row) {
    T total = row[0];
    for (Index state = 1; state < row.size(); state++) total += row[state];
    return total;
  }

  template <class T> static T scale(T posterior, T message) { return posterior > 0 ? posterior / message : T{}; }
};

// For the most probable states. A row is left to peak at 1.
struct LogMaxima {
  static constexpr double ONE = 0;

  static double times(double a, double b) { return a + b; }

  static double sum_out(Array<double> row) {
    double peak = -INFINITY;
    for (double value : row) peak = max(peak, value);
    for (double &value : row) value = peak > -INFINITY ? exp(value - peak) : 0;
    return peak;
  }
};

// A row is left to sum to 1.
struct Logarithms : LogMaxima {
  static double sum_out(Array<double> row) {
    double peak = LogMaxima::sum_out(row), total = Probabilities::sum_out(row);
    if (total <= 1) return peak;
    for (double &value : row) value /= total;
    return peak + log(total);
  }

  static double scale(double posterior, double) { return posterior; }
};

template <int N> struct Constant {
  constexpr operator Index() const { return N; }
};

// Calls use(state) for each state. For a constant number of them, the compiler writes the loop out.
void for_states(auto states, auto use) {
  if constexpr (__is_same(decltype(states), Index))
    for (Index state = 0; state < states; state++) use(state);
  else {
#pragma unroll
    for (Index state = 0; state < states; state++) use(state);
  }
}

// The two kinds of Inputs. Each hands out a factor as `Cells`, which read its values and add to its counts.
// inference/compiled/cutting.py gives the layout of a piece's inputs.

// The cells of a table that start at some offset, and may lie a stride apart.
template <class T> struct Cells {
  Array<const T> values;
  Array<T> counts;
  Index offset, stride = 1;

  T operator[](Index cell) const { return values[offset + cell * stride]; }
  void add(Index cell, T weight) const { counts[offset + cell * stride] += weight; }
};

template <class T> struct OnePiece {
  using Value = T;

  Array<const T> factors;
  Array<T> counts;
  Array<const int32_t> inputs;

  void with_join(Index join, auto use) const { use(Cells<T>{factors, counts, inputs[join]}); }

  Index cursor_at(Index at) const { return at; }

  // Calls use(a state's entry, a unary factor, the state) for a variable whose list of those factors starts at
  // `cursor`. Moves that to the next list.
  void for_unaries(Index &cursor, auto states, Array<T> entries, auto use) const {
    for (int left = inputs[cursor++]; left > 0; left--, cursor += 2) {
      Cells<T> cells{factors, counts, inputs[cursor], inputs[cursor + 1]};
      for_states(states, [&](Index state) { use(entries[state], cells, state); });
    }
  }
};

// A piece in each lane, all of one shape. Each lane has its own counts.
struct PiecesInLanes {
  using Value = Vector;

  Array<const double> factors;
  Array<Vector> counts;
  Array<const int32_t> inputs;
  Array<const int64_t> starts;  // [lane]: of its inputs

  static double &in_lane(Vector &vector, Index lane) { return reinterpret_cast<double *>(&vector)[lane]; }

  struct SameCells {
    Array<const double> values;
    Array<Vector> counts;
    Index offset;

    Vector operator[](Index cell) const { return values[offset + cell]; }
    void add(Index cell, Vector weight) const { counts[offset + cell] += weight; }
  };

  struct OwnCells {
    Array<const double> values;
    Array<Vector> counts;
    Index offsets[LANES];

    Vector operator[](Index cell) const {
      Vector vector;
#pragma unroll
      for (int lane = 0; lane < LANES; lane++) vector[lane] = values[offsets[lane] + cell];
      return vector;
    }

    void add(Index cell, Vector weight) const {
#pragma unroll
      for (int lane = 0; lane < LANES; lane++) in_lane(counts[offsets[lane] + cell], lane) += weight[lane];
    }
  };

  struct CellsOfLane {
    Array<const double> values;
    Array<Vector> counts;
    Index offset, stride, lane;

    double operator[](Index cell) const { return values[offset + cell * stride]; }
    void add(Index cell, double weight) const { in_lane(counts[offset + cell * stride], lane) += weight; }
  };

  void with_join(Index join, auto use) const {
    OwnCells own{factors, counts, {}};
    bool same = true;
#pragma unroll
    for (int lane = 0; lane < LANES; lane++) {
      own.offsets[lane] = inputs[starts[lane] + join];
      same &= own.offsets[lane] == own.offsets[0];
    }
    if (same) use(SameCells{factors, counts, own.offsets[0]});
    else use(own);
  }

  struct Cursor {
    Index of_lane[LANES];
  };

  Cursor cursor_at(Index at) const {
    Cursor cursor;
#pragma unroll
    for (int lane = 0; lane < LANES; lane++) cursor.of_lane[lane] = starts[lane] + at;
    return cursor;
  }

  // The pieces differ in their unary factors, and even in the number of them, so these go lane by lane.
  void for_unaries(Cursor &cursor, auto states, Array<Vector> entries, auto use) const {
    for (int lane = 0; lane < LANES; lane++) {
      Index at = cursor.of_lane[lane];
      for (int left = inputs[at++]; left > 0; left--, at += 2) {
        CellsOfLane cells{factors, counts, inputs[at], inputs[at + 1], lane};
        for_states(states, [&](Index state) { use(in_lane(entries[state], lane), cells, state); });
      }
      cursor.of_lane[lane] = at;
    }
  }
};

// Which cell of an operand goes with a cell of the product: outer[its block] + inner[its row there] + stride * state.
struct IndexMap {
  Array<int32_t> inner, outer;
  Index stride;

  IndexMap(Array<int32_t> maps, const Step &step, Index operand) : stride(step.stride(operand, 0)) {
    Index at = step.maps + operand * (step.inner + step.outer);
    inner = maps.slice(at, at + step.inner);
    outer = maps.slice(at + step.inner, at + step.inner + step.outer);
  }

  // A *steady* operand is the same in every block.
  bool is_steady() const { return outer[outer.size() - 1] == 0; }

  Index operand_cells(Index states) const {
    return outer[outer.size() - 1] + inner[inner.size() - 1] + stride * (states - 1) + 1;
  }
};

// Turns a program's strides into index maps. Each axis repeats the map so far, once for each of its states.
inline void expand_maps(Program program, Array<const int32_t> sizes, Array<int32_t> maps) {
  for (Index i = 0; i < program.steps(); i++) {
    Step step = program.step(i);
    for (Index operand = 0; operand < step.operands; operand++) {
      Index axis = 1;
      auto expand = [&](Array<int32_t> map) {
        map[0] = 0;
        for (Index filled = 1; filled < map.size(); axis++) {
          int size = sizes[step.variable(axis)], stride = step.stride(operand, axis);
          for (Index row = filled; row < size * filled; row++) map[row] = map[row - filled] + stride;
          filled *= size;
        }
      };
      IndexMap map(maps, step, operand);
      expand(map.inner);
      expand(map.outer);
    }
  }
}

// A product is built a block at a time. The steady operands and the unary factors are multiplied only once, into the
// *base*, which lies in the place of the last block. A product of vectors would not fit the processor's cache, so its
// blocks are not kept, but multiplied out again on the way back.
template <class Arithmetic, class Inputs> struct Sweep {
  using T = Inputs::Value;
  static constexpr bool KEEPS_BLOCKS = __is_same(T, double);

  Program program;
  Inputs inputs;
  Array<const int32_t> sizes;
  Array<int32_t> maps;
  Array<T> work;  // with room for one more block at its end, unless blocks are kept

  // The sum, over the piece's hidden states, of the product of its factors.
  T collect() const {
    work.slice(0, program.step(0).product).fill(Arithmetic::ONE);
    for_unaries([](auto &product, auto cells, Index state) { product = Arithmetic::times(product, cells[state]); });
    for (Index i = 0; i < program.steps(); i++) {
      Step step = program.step(i);
      with_states(step.states, [&](auto states) { collect_step(step, states, i); });
    }
    return work[program.last_step().message()];
  }

  // After `collect`, adds weight * posterior to the counts. Leaves each variable's in place of its unary product.
  void distribute(T weight) const {
    work[program.last_step().posterior()] = weight;
    for (Index i = program.steps() - 1; i >= 0; i--) {
      Step step = program.step(i);
      with_states(step.states, [&](auto states) { distribute_step(step, states); });
    }
    for_unaries([](auto marginal, auto cells, Index state) { cells.add(state, marginal); });
  }

 private:
  enum Operands { VARYING, STEADY };
  struct Message : Cells<T> {};
  using Block = Array<T, 2>;  // [row, state of the variable summed out]

  // Calls use(states), as a constant if there are few, since a loop over those costs more than the products in it.
  static void with_states(Index states, auto use) {
    if constexpr (!__is_same(Arithmetic, Probabilities)) use(states);  // the logarithms cost far more
    else if (states == 2) use(Constant<2>{});
    else if (states == 3) use(Constant<3>{});
    else if (states == 4) use(Constant<4>{});
    else use(states);
  }

  void collect_step(const Step &step, auto states, Index i) const {
    Block base = base_of(step, states);
    for (Index row = 0; row < step.inner; row++)
      for_states(states, [&](Index state) { base[row, state] = work[step.unary + state]; });
    multiply(step, states, STEADY, 0, base, base);
    for (Index b = 0, at = step.message(); b < step.outer; b++) {
      Block block = block_of(step, states, b);
      if (step.outer > 1) multiply(step, states, VARYING, b, base, block);
      for (Index row = 0; row < step.inner; row++) work[at++] = sum_out(i, block[row]);
    }
  }

  void distribute_step(const Step &step, auto states) const {
    Block all_blocks = kept_block(step, states, 0);  // their sum
    for (Index b = 0, at = 0; b < step.outer; b++) {
      Block block = block_of(step, states, b);
      if (step.outer > 1 && !KEEPS_BLOCKS) multiply(step, states, VARYING, b, base_of(step, states), block);
      for (Index row = 0; row < step.inner; row++, at++) {
        T scale = Arithmetic::scale(work[step.posterior() + at], work[step.message() + at]);
        for_states(states, [&](Index state) { block[row, state] *= scale; });
      }
      if (step.outer == 1) break;
      add_to_operands(step, states, VARYING, b, block);
      for (Index row = 0; row < step.inner; row++)
        for_states(states, [&](Index state) {
          all_blocks[row, state] = b ? all_blocks[row, state] + block[row, state] : block[row, state];
        });
    }
    add_to_operands(step, states, STEADY, 0, all_blocks);
    for_states(states, [&](Index state) { work[step.unary + state] = all_blocks[0, state]; });
    for (Index row = 1; row < step.inner; row++)
      for_states(states, [&](Index state) { work[step.unary + state] += all_blocks[row, state]; });
  }

  T sum_out(Index step, Array<T> row) const {
    if constexpr (__is_same(Arithmetic, LogMaxima))
      if (step < program.summing_steps()) return Logarithms::sum_out(row);
    return Arithmetic::sum_out(row);
  }

  Block base_of(const Step &step, Index states) const { return kept_block(step, states, step.outer - 1); }

  Block kept_block(const Step &step, Index states, Index b) const {
    return work.from(step.product + b * step.inner * states).as_matrix(step.inner, states);
  }

  Block block_of(const Step &step, Index states, Index b) const {
    if (KEEPS_BLOCKS || step.outer == 1) return kept_block(step, states, b);
    return work.from(work.size() - step.inner * states).as_matrix(step.inner, states);
  }

  // Calls use(a state's entry in the work array, a unary factor of its variable, the state).
  void for_unaries(auto use) const {
    auto cursor = inputs.cursor_at(program.joins());
    Index unary = 0;
    for (int variable : program.variables()) {
      Array<T> entries = work.slice(unary, unary + sizes[variable]);
      with_states(entries.size(), [&](auto states) { inputs.for_unaries(cursor, states, entries, use); });
      unary += entries.size();
    }
  }

  // Calls use(cells, map) for the steady operands or for the others. The counts of a message are its posterior.
  void for_operands(const Step &step, Operands which, auto use) const {
    for (Index operand = 0; operand < step.operands; operand++) {
      IndexMap map(maps, step, operand);
      if (map.is_steady() != (which == STEADY)) continue;
      int source = step.source(operand);
      if (source >= 0) inputs.with_join(source, [&](const auto &cells) { use(cells, map); });
      else use(Message{{work, work.from(map.operand_cells(step.states)), -1 - source}}, map);
    }
  }

  // Block b = so_far * the operands.
  void multiply(const Step &step, auto states, Operands which, Index b, Block so_far, Block block) const {
    for_operands(step, which, [&](const auto &cells, IndexMap map) {
      for (Index row = 0, shift = map.outer[b]; row < step.inner; row++)
        for_states(states, [&, first = shift + map.inner[row]](Index state) {
          block[row, state] = Arithmetic::times(so_far[row, state], cells[first + state * map.stride]);
        });
      so_far.data = block.data;
    });
  }

  // Sums block b onto the operands' counts. A message's are cleared just before they are first needed.
  void add_to_operands(const Step &step, auto states, Operands which, Index b, Block block) const {
    for_operands(step, which, [&]<class Operand>(const Operand &cells, IndexMap map) {
      if constexpr (__is_same(Operand, Message))
        if (b == 0) cells.counts.slice(cells.offset, cells.offset + map.operand_cells(states)).fill(0);
      for (Index row = 0, shift = map.outer[b]; row < step.inner; row++)
        for_states(states, [&, first = shift + map.inner[row]](Index state) {
          cells.add(first + state * map.stride, block[row, state]);
        });
    });
  }
};

#pragma clang attribute pop
