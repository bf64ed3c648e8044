// Variable elimination on a piece: collect towards the last step of its program, then distribute back.
//
// `Sweep` is written once. Its Arithmetic says what a product and a sum are, of probabilities or of their logarithms.
// Its Inputs say where the factors are: those of one piece, as numbers or as a vector of replicates, or those of a
// vector of different pieces.
//
// No factor exceeds 1, so whatever underflows is worth under 1e-308 of the result. A piece whose probability is at
// least SAFE has therefore lost nothing, and any other is done again in logarithms. Rescaling alone would lose a state
// that early evidence makes 1e-400 times less likely and later evidence restores.
//
// Its loops are short, so compile with: -fno-vectorize -fno-slp-vectorize -fno-unroll-loops
#include <math.h>

#include "boundary.h"
#include "programs.h"
#include "vectors.h"

namespace {

constexpr double SAFE = 1e-250;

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

  [[clang::always_inline]] void with_join(Index join, auto use) const { use(Cells<T>{factors, counts, inputs[join]}); }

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
    uint32_t offsets[LANES], strides[LANES];

    Vector operator[](uint32_t cell) const {
      Vector vector;
#pragma unroll
      for (int lane = 0; lane < LANES; lane++) vector[lane] = values[offsets[lane] + cell * strides[lane]];
      return vector;
    }

    void add(uint32_t cell, Vector weight) const {
#pragma unroll
      for (int lane = 0; lane < LANES; lane++)
        counts[Index{offsets[lane] + cell * strides[lane]} * LANES + lane] += weight[lane];
    }
  };

  OwnCells own_cells() const {
    return {factors, {reinterpret_cast<double *>(counts.data), {counts.size() * LANES}}, {}, {}};
  }

  [[clang::always_inline]] void with_join(Index join, auto use) const {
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
void expand_maps(Program program, Array<const int32_t> sizes, Array<int32_t> maps) {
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
template <class T> [[clang::always_inline]] inline void with_states(Index states, auto use) {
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
    Index message = 0;
    for (Index i = 0; i < program.steps(); i++) {
      Step step = program.step(i);
      auto base = kept_block(step, step.outer - 1);
      with_states<T>(step.states, [&](auto states) {
        for (Index row = 0; row < step.inner; row += states)
          for (Index state = 0; state < states; state++) base[row + state] = work[step.unary + state];
      });
      multiply(step, true, 0, base, base);

      message = step.message();
      for (Index slow = 0; slow < step.outer; slow++) {
        auto block = block_of(step, slow);
        if (step.outer > 1) multiply(step, false, slow, base, block);
        with_states<T>(step.states, [&](auto states) {
          for (Index row = 0; row < step.inner; row += states)
            work[message++] = Arithmetic::sum_out(block.slice(row, row + states));
        });
      }
    }
    return work[message - 1];
  }

  // After `collect`, adds weight * posterior to the counts. Leaves each variable's in place of its unary product.
  void distribute(T weight) const {
    work[program.step(program.steps() - 1).posterior()] = weight;
    for (Index i = program.steps() - 1; i >= 0; i--) {
      Step step = program.step(i);
      auto marginal = work.slice(step.unary, step.unary + step.states);
      auto all_blocks = kept_block(step, 0);  // their sum
      Index message = step.message();
      for (Index slow = 0; slow < step.outer; slow++) {
        auto block = block_of(step, slow);
        if (step.outer > 1 && !KEEPS_BLOCKS) multiply(step, false, slow, kept_block(step, step.outer - 1), block);
        with_states<T>(step.states, [&](auto states) {
          for (Index row = 0; row < step.inner; row += states, message++) {
            T scale = Arithmetic::scale(work[message + step.rows], work[message]);
            for (Index state = 0; state < states; state++) block[row + state] *= scale;
          }
        });
        if (step.outer == 1) break;
        add_to_operands(step, false, slow, block);
        for (Index cell = 0; cell < step.inner; cell++)
          all_blocks[cell] = slow ? all_blocks[cell] + block[cell] : block[cell];
      }
      add_to_operands(step, true, 0, all_blocks);
      with_states<T>(step.states, [&](auto states) {
        for (Index state = 0; state < states; state++) {
          T total = all_blocks[state];
          for (Index row = states; row < step.inner; row += states) total += all_blocks[row + state];
          marginal[state] = total;
        }
      });
    }
    for_unaries([](T &marginal, auto cells, Index state) { cells.add(state, marginal); });
  }

 private:
  Array<T> kept_block(const Step &step, Index slow) const {
    return work.slice(step.product + slow * step.inner, step.product + (slow + 1) * step.inner);
  }

  Array<T> block_of(const Step &step, Index slow) const {
    return KEEPS_BLOCKS || step.outer == 1 ? kept_block(step, slow) : work.from(work.size() - step.inner);
  }

  // Calls use(a state's entry in the work array, a unary factor of its variable, the state).
  [[clang::always_inline]] void for_unaries(auto use) const {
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
  [[clang::always_inline]] void for_operands(const Step &step, bool steady, auto use) const {
    for (Index operand = 0; operand < step.operands; operand++) {
      IndexMap map(maps, step, operand);
      if (map.is_steady() != steady) continue;
      int source = step.source(operand);
      if (source >= 0) inputs.with_join(source, [&](const auto &cells) { use(cells, map); });
      else use(Message{{work, work.from(map.operand_cells()), -1 - source}}, map);
    }
  }

  struct Message : Cells<T> {};

  // block = so_far * the operands
  [[clang::always_inline]] void multiply(const Step &step, bool steady, Index slow, Array<T> so_far,
                                         Array<T> block) const {
    for_operands(step, steady, [&](const auto &cells, IndexMap map) {
      Index shift = map.outer[slow];
      for (Index cell = 0; cell < step.inner; cell++)
        block[cell] = Arithmetic::times(so_far[cell], cells[shift + map.inner[cell]]);
      so_far = block;
    });
  }

  // Sums a block onto the operands' counts.
  [[clang::always_inline]] void add_to_operands(const Step &step, bool steady, Index slow, Array<T> block) const {
    for_operands(step, steady, [&]<class Operand>(const Operand &cells, IndexMap map) {
      if constexpr (__is_same(Operand, Message))
        if (slow == 0) cells.counts.slice(cells.offset, cells.offset + map.operand_cells()).fill(0);
      Index shift = map.outer[slow];
      for (Index cell = 0; cell < step.inner; cell++) cells.add(shift + map.inner[cell], block[cell]);
    });
  }
};

// Everything that a sweep reads and writes. Factors and counts are numbers, or vectors.
template <class Factor, class Count> struct Workspace {
  Array<const int32_t> sizes, code, inputs;
  Array<const Factor> factors;
  Array<const double> logs;
  Array<Count> counts, work;
  Array<int32_t> maps;

  // The program at `start`. Its maps are expanded unless they already are, as `expanded` remembers.
  Program program_at(Index start, Index &expanded) const {
    Program program{code.from(start)};
    if (start != expanded) expand_maps(program, sizes, maps);
    expanded = start;
    return program;
  }

  template <class Arithmetic, class Inputs> Sweep<Arithmetic, Inputs> sweep(Program program, Inputs own) const {
    return {program, own, sizes, maps, work};
  }
};

using Scalars = Workspace<double, double>;

// The log-probability of a piece, in logarithms only if that is needed. With a weight, a possible piece is counted.
[[gnu::flatten]] double sum_piece(const Scalars &space, Program program, Index piece, double weight) {
  auto plain =
      space.sweep<Probabilities>(program, OnePiece<double>{space.factors, space.counts, space.inputs.from(piece)});
  if (double probability = plain.collect(); probability >= SAFE) [[likely]] {
    if (weight) plain.distribute(weight);
    return log(probability);
  }
  auto in_logs = space.sweep<Logarithms>(program, OnePiece<double>{space.logs, space.counts, space.inputs.from(piece)});
  double log_probability = in_logs.collect();
  if (weight && log_probability > -INFINITY) in_logs.distribute(weight);
  return log_probability;
}

// Adds the pieces' expected counts to those of the workspace, and returns their weighted log-likelihood.
double expect_pieces(Scalars space, Array<const int64_t> programs, Array<const int64_t> pieces,
                     Array<const double> weights) {
  double total = 0;
  Index expanded = -1;
  for (Index i = 0; i < weights.size() && total > -INFINITY; i++)
    if (weights[i] != 0)
      total += weights[i] * sum_piece(space, space.program_at(programs[i], expanded), pieces[i], weights[i]);
  return total;
}

// Returns each lane's probability, and counts the lanes in which that is at least SAFE.
[[gnu::flatten]] Vector expect_lanes(const auto &sweep, Vector weights) {
  Vector probabilities = sweep.collect();
  weights = probabilities >= SAFE ? weights : Vector{};
  if (any(weights > 0)) sweep.distribute(weights);
  return probabilities;
}

// Each piece under a vector of factors and of weights: those of a batch of replicates.
void expect_replicates(Workspace<Vector, Vector> space, Array<const int64_t> programs, Array<const int64_t> pieces,
                       Array<const Vector> weights, Array<Vector> probabilities) {
  Index expanded = -1;
  for (Index i = 0; i < programs.size(); i++) {
    OnePiece<Vector> inputs{space.factors, space.counts, space.inputs.from(pieces[i])};
    probabilities[i] =
        expect_lanes(space.sweep<Probabilities>(space.program_at(programs[i], expanded), inputs), weights[i]);
  }
}

// Deals consecutive pieces of one shape into the lanes. Those without weight are passed over, and so are groups of
// fewer than `least_group`. They keep the probability that they had.
void expect_in_lanes(Workspace<double, Vector> space, Array<const int64_t> programs, Array<const int64_t> pieces,
                     Array<const double> weights, int least_group, Array<double> probabilities) {
  Index expanded = -1;
  for (Index next = 0; next < programs.size();) {
    int64_t program = programs[next], members[LANES], starts[LANES];
    int size = 0;
    for (; size < LANES && next < programs.size() && programs[next] == program; next++)
      if (weights[next] > 0) members[size++] = next;
    if (size < least_group) continue;

    Vector own_weights;
    for (int lane = 0; lane < LANES; lane++) {  // spare lanes take weightless copies
      starts[lane] = pieces[members[lane < size ? lane : 0]];
      own_weights[lane] = lane < size ? weights[members[lane]] : 0;
    }
    PiecesInLanes inputs{space.factors, space.counts, space.inputs, {starts, {LANES}}};
    Vector found = expect_lanes(space.sweep<Probabilities>(space.program_at(program, expanded), inputs), own_weights);
    for (int lane = 0; lane < size; lane++) probabilities[members[lane]] = found[lane];
  }
}

// After a vector sweep: adds weight * log(probability) to each lane's total for the pieces that were counted. The
// weights of the others go into `left`, and the result says whether there are any. The arrays may end within a vector.
bool total_safe_pieces(Array<const double> probabilities, Array<const double> weights, Array<double> left,
                       Array<Vector> totals) {
  Vector total = 0, all_left = 0;
  auto add = [&](Vector probability, Vector weight) {
    total += weight * logarithm(probability >= SAFE ? probability : Vector(1));
    Vector own_left = probability >= SAFE ? Vector{} : weight;
    all_left += own_left;
    return own_left;
  };
  Index whole = weights.size() / LANES * LANES;
  for (Index i = 0; i < whole; i += LANES) store(left, i, add(load(probabilities, i), load(weights, i)));
  for (Index i = whole; i < weights.size(); i++)
    left[i] = add(probabilities[i], Vector{weights[i], 0, 0, 0, 0, 0, 0, 0})[0];
  totals[0] += total;
  return any(all_left > 0);
}

Index most_probable_state(Array<const double> row) {
  Index best = 0;
  for (Index state = 1; state < row.size(); state++)
    if (row[state] > row[best]) best = state;
  return best;
}

Index drawn_state(Array<double> row, double uniform) {
  double remaining = uniform * Probabilities::sum_out(row);
  Index chosen = 0;
  for (Index state = 0; state < row.size() && remaining >= 0; remaining -= row[state++])
    if (row[state] > 0) chosen = state;
  return chosen;
}

// After collecting, chooses each variable's state, last step first: by `uniforms`, or if there are none, the best.
void trace_back(const Scalars &space, Program program, Array<int16_t, 2> states, Array<const double, 2> uniforms,
                Index column) {
  for (Index i = program.steps() - 1; i >= 0; i--) {
    Step step = program.step(i);
    Index first = step.product, stride = step.states;
    for (Index axis = 1; axis < step.axes; stride *= space.sizes[step.variable(axis++)])
      first += stride * states[step.variable(axis), column];
    auto row = space.work.slice(first, first + step.states);  // the one that the states chosen so far select
    int variable = step.variable(0);
    states[variable, column] =
        uniforms.size() ? drawn_state(row, uniforms[variable, column]) : most_probable_state(row);
  }
}

// What is asked for each case. An array with no cells is not asked for.
struct Explained {
  Array<double> log_evidence;  // [case], added to
  Array<double, 2> marginals;  // [state of a variable, case]
  Array<int16_t, 2> states;    // [variable, case * draws + draw]
};

// Sweeps each piece once, and hands its results to every case that holds it: those from cases_at[i] on in `cases`.
void explain_pieces(Scalars space, Array<const int64_t> programs, Array<const int64_t> pieces,
                    Array<const int64_t> cases_at, Array<const int32_t> cases, Array<const int64_t> state_at,
                    bool maximise, Array<const double, 2> uniforms, Explained explained) {
  Index expanded = -1;
  bool wants_marginals = explained.marginals.size() > 0;
  for (Index i = 0; i < pieces.size(); i++) {
    Program program = space.program_at(programs[i], expanded);
    OnePiece<double> logs{space.logs, space.counts, space.inputs.from(pieces[i])};
    double log_probability = maximise ? space.sweep<LogMaxima>(program, logs).collect()
                                      : sum_piece(space, program, pieces[i], wants_marginals);
    Index draws = explained.states.shape[1] / explained.log_evidence.size();
    for (Index row : cases.slice(cases_at[i], cases_at[i + 1])) {
      explained.log_evidence[row] += log_probability;
      for (Index draw = 0; draw < draws; draw++)
        trace_back(space, program, explained.states, uniforms, row * draws + draw);
      if (!wants_marginals) continue;
      Index unary = 0;
      for (int variable : program.variables())
        for (Index state = state_at[variable]; state < state_at[variable + 1]; state++)
          explained.marginals[state, row] = space.work[unary++];
    }
  }
}

}  // namespace

KERNEL(expect_pieces)
KERNEL(expect_replicates)
KERNEL(expect_in_lanes)
KERNEL(total_safe_pieces)
KERNEL(explain_pieces)
