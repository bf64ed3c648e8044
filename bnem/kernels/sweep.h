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

#define INLINED [[clang::always_inline]] inline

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

  INLINED void with_join(Index join, auto use) const { use(Cells<T>{factors, counts, inputs[join]}); }

  // Calls use(cells) for each unary factor of a variable, whose list starts at `cursor`. Moves that to the next list.
  using Cursor = Index;
  void for_unaries(Cursor &cursor, auto use) const {
    for (int left = inputs[cursor++]; left > 0; left--, cursor += 2)
      use(Cells<T>{factors, counts, inputs[cursor], inputs[cursor + 1]});
  }
};

// A piece in each lane, all of one shape. Each lane has its own counts. The last factor is a 1, for an idle lane.
struct PiecesInLanes {
  using Value = Vector;
  using Indices = int32_t __attribute__((ext_vector_type(LANES)));

  Array<const double> factors;
  Array<Vector> counts;
  Array<const int32_t> inputs;
  Array<const int64_t> starts;  // [lane]: of its inputs

  struct SameCells {
    Array<const double> values;
    Array<Vector> counts;
    Index offset;

    Vector operator[](Index cell) const { return values[offset + cell]; }
    void add(Index cell, Vector weight) const { counts[offset + cell] += weight; }
  };

  struct OwnCells {
    Array<const double> values;
    Array<double> counts;
    Index offsets[LANES], strides[LANES];

    Vector operator[](Index cell) const {
      Vector vector;
#pragma unroll
      for (int lane = 0; lane < LANES; lane++) vector[lane] = values[offsets[lane] + cell * strides[lane]];
      return vector;
    }

    void add(Index cell, Vector weight) const {
#pragma unroll
      for (int lane = 0; lane < LANES; lane++)
        counts[(offsets[lane] + cell * strides[lane]) * LANES + lane] += weight[lane];
    }
  };

  OwnCells own_cells() const {
    return {factors, {reinterpret_cast<double *>(counts.data), {counts.size() * LANES}}, {}, {}};
  }

  INLINED void with_join(Index join, auto use) const {
    OwnCells own = own_cells();
    bool same = true;
#pragma unroll
    for (int lane = 0; lane < LANES; lane++) {
      own.offsets[lane] = inputs[starts[lane] + join];
      own.strides[lane] = 1;
      same &= own.offsets[lane] == own.offsets[0];
    }
    if (same) use(SameCells{factors, counts, own.offsets[0]});
    else use(own);
  }

  using Cursor = Indices;
  void for_unaries(Cursor &cursor, auto use) const {
    Indices lengths;
#pragma unroll
    for (int lane = 0; lane < LANES; lane++) lengths[lane] = inputs[starts[lane] + cursor[lane]];
    for (int i = 0, most = __builtin_reduce_max(lengths); i < most; i++) {
      OwnCells own = own_cells();
#pragma unroll
      for (int lane = 0; lane < LANES; lane++) {
        const int32_t idle[] = {int32_t(factors.size() - 1), 0};
        const int32_t *unary = i < lengths[lane] ? &inputs[starts[lane] + cursor[lane] + 1 + 2 * i] : idle;
        own.offsets[lane] = unary[0];
        own.strides[lane] = unary[1];
      }
      use(own);
    }
    cursor += 1 + 2 * lengths;
  }
};

// Which cell of an operand goes with a cell of the product: inner[its place in its block] + outer[its block].
struct IndexMap {
  Array<int32_t> inner, outer;

  IndexMap(Array<int32_t> maps, const Step &step, Index operand) {
    Index at = step.maps + operand * (step.inner + step.outer);
    inner = maps.slice(at, at + step.inner);
    outer = maps.slice(at + step.inner, at + step.inner + step.outer);
  }

  // A *steady* operand is the same in every block.
  bool is_steady() const { return outer[outer.size() - 1] == 0; }
  Index operand_cells() const { return inner[inner.size() - 1] + outer[outer.size() - 1] + 1; }
};

// Turns a program's strides into index maps. Each axis repeats the map so far, once for each of its states.
inline void expand_maps(Program program, Array<const int32_t> sizes, Array<int32_t> maps) {
  for (Index i = 0; i < program.steps(); i++) {
    Step step = program.step(i);
    for (Index operand = 0; operand < step.operands; operand++) {
      Index axis = 0;
      auto expand = [&](Array<int32_t> map) {
        map[0] = 0;
        for (Index filled = 1; filled < map.size(); axis++) {
          int size = sizes[step.variable(axis)], stride = step.stride(operand, axis);
          for (Index cell = filled; cell < size * filled; cell++) map[cell] = map[cell - filled] + stride;
          filled *= size;
        }
      };
      IndexMap map(maps, step, operand);
      expand(map.inner);
      expand(map.outer);
    }
  }
}

template <int N> struct Constant {
  constexpr operator Index() const { return N; }
};

// Calls use(states), for vectors as a constant if there are few, so that the compiler writes out the loops over a row.
// Scalar pieces change their shape too often for the processor to foresee that choice.
template <class T> INLINED void with_states(Index states, auto use) {
  if constexpr (__is_same(T, double)) use(states);
  else if (states == 2) use(Constant<2>{});
  else if (states == 3) use(Constant<3>{});
  else if (states == 4) use(Constant<4>{});
  else use(states);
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
    for_unaries([](T &product, auto cells, Index state) { product = Arithmetic::times(product, cells[state]); });
    for (Index i = 0; i < program.steps(); i++) {
      Step step = program.step(i);
      auto base = base_of(step);
      repeat_in_every_row(step, unary_of(step), base);
      multiply(step, STEADY, 0, base, base);
      Index row = 0;
      for (Index b = 0; b < step.outer; b++) {
        auto block = block_of(step, b);
        if (step.outer > 1) multiply(step, VARYING, b, base, block);
        for_rows(step, block, [&](Array<T> cells) { work[step.message() + row++] = sum_out(i, cells); });
      }
    }
    return work[program.last_step().message()];
  }

  // After `collect`, adds weight * posterior to the counts. Leaves each variable's in place of its unary product.
  void distribute(T weight) const {
    work[program.last_step().posterior()] = weight;
    for (Index i = program.steps() - 1; i >= 0; i--) {
      Step step = program.step(i);
      auto all_blocks = kept_block(step, 0);  // their sum
      Index row = 0;
      for (Index b = 0; b < step.outer; b++) {
        auto block = block_of(step, b);
        if (step.outer > 1 && !KEEPS_BLOCKS) multiply(step, VARYING, b, base_of(step), block);
        for_rows(step, block, [&](Array<T> cells) {
          T scale = Arithmetic::scale(work[step.posterior() + row], work[step.message() + row]);
          for (Index state = 0; state < cells.size(); state++) cells[state] *= scale;
          row++;
        });
        if (step.outer == 1) break;
        add_to_operands(step, VARYING, b, block);
        for (Index cell = 0; cell < step.inner; cell++)
          all_blocks[cell] = b ? all_blocks[cell] + block[cell] : block[cell];
      }
      add_to_operands(step, STEADY, 0, all_blocks);
      sum_rows(step, all_blocks, unary_of(step));
    }
    for_unaries([](T &marginal, auto cells, Index state) { cells.add(state, marginal); });
  }

 private:
  enum Operands { VARYING, STEADY };
  struct Message : Cells<T> {};

  INLINED T sum_out(Index step, Array<T> row) const {
    if constexpr (__is_same(Arithmetic, LogMaxima))
      if (step < program.summing_steps()) return Logarithms::sum_out(row);
    return Arithmetic::sum_out(row);
  }

  Array<T> unary_of(const Step &step) const { return work.slice(step.unary, step.unary + step.states); }
  Array<T> base_of(const Step &step) const { return kept_block(step, step.outer - 1); }

  Array<T> kept_block(const Step &step, Index b) const {
    return work.slice(step.product + b * step.inner, step.product + (b + 1) * step.inner);
  }

  Array<T> block_of(const Step &step, Index b) const {
    return KEEPS_BLOCKS || step.outer == 1 ? kept_block(step, b) : work.from(work.size() - step.inner);
  }

  // Calls use(cells) for each row of a block: the cells that differ only in the variable summed out.
  INLINED static void for_rows(const Step &step, Array<T> block, auto use) {
    with_states<T>(step.states, [&](auto states) {
      for (Index first = 0; first < step.inner; first += states) use(block.slice(first, first + states));
    });
  }

  INLINED static void repeat_in_every_row(const Step &step, Array<T> by_state, Array<T> block) {
    for_rows(step, block, [&](Array<T> cells) {
      for (Index state = 0; state < cells.size(); state++) cells[state] = by_state[state];
    });
  }

  INLINED static void sum_rows(const Step &step, Array<T> block, Array<T> by_state) {
    with_states<T>(step.states, [&](auto states) {
      for (Index state = 0; state < states; state++) {
        T total = block[state];
        for (Index first = states; first < step.inner; first += states) total += block[first + state];
        by_state[state] = total;
      }
    });
  }

  // Calls use(a state's entry in the work array, a unary factor of its variable, the state).
  INLINED void for_unaries(auto use) const {
    typename Inputs::Cursor cursor = program.joins();
    Index unary = 0;
    for (int variable : program.variables()) {
      with_states<T>(sizes[variable], [&](auto states) {
        inputs.for_unaries(cursor, [&](const auto &cells) {
          for (Index state = 0; state < states; state++) use(work[unary + state], cells, state);
        });
        unary += states;
      });
    }
  }

  // Calls use(cells, map) for the steady operands or for the others. The counts of a message are its posterior.
  INLINED void for_operands(const Step &step, Operands which, auto use) const {
    for (Index operand = 0; operand < step.operands; operand++) {
      IndexMap map(maps, step, operand);
      if (map.is_steady() != (which == STEADY)) continue;
      int source = step.source(operand);
      if (source >= 0) inputs.with_join(source, [&](const auto &cells) { use(cells, map); });
      else use(Message{{work, work.from(map.operand_cells()), -1 - source}}, map);
    }
  }

  // Block b = so_far * the operands.
  INLINED void multiply(const Step &step, Operands which, Index b, Array<T> so_far, Array<T> block) const {
    for_operands(step, which, [&](const auto &cells, IndexMap map) {
      Index shift = map.outer[b];
      for (Index cell = 0; cell < step.inner; cell++)
        block[cell] = Arithmetic::times(so_far[cell], cells[shift + map.inner[cell]]);
      so_far = block;
    });
  }

  // Sums block b onto the operands' counts. A message's are cleared just before they are first needed.
  INLINED void add_to_operands(const Step &step, Operands which, Index b, Array<T> block) const {
    for_operands(step, which, [&]<class Operand>(const Operand &cells, IndexMap map) {
      if constexpr (__is_same(Operand, Message))
        if (b == 0) cells.counts.slice(cells.offset, cells.offset + map.operand_cells()).fill(0);
      Index shift = map.outer[b];
      for (Index cell = 0; cell < step.inner; cell++) cells.add(shift + map.inner[cell], block[cell]);
    });
  }
};
