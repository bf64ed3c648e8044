// What the sweep of sweep.h is used for: expected counts, and the marginals, best states or draws of each case.
//
// Its loops are short, so compile with: -fno-vectorize -fno-slp-vectorize -fno-unroll-loops
#include "boundary.h"
#include "sweep.h"

namespace {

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
double sum_piece(const Scalars &space, Program program, Index piece, double weight) {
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
Vector expect_lanes(const auto &sweep, Vector weights) {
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

    double own_weights[LANES];
    for (int lane = 0; lane < LANES; lane++) {  // spare lanes take weightless copies
      starts[lane] = pieces[members[lane < size ? lane : 0]];
      own_weights[lane] = lane < size ? weights[members[lane]] : 0;
    }
    PiecesInLanes inputs{space.factors, space.counts, space.inputs, {starts, {LANES}}};
    auto sweep = space.sweep<Probabilities>(space.program_at(program, expanded), inputs);
    Vector found = expect_lanes(sweep, __builtin_bit_cast(Vector, own_weights));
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
      for (int variable : program.variables()) {
        auto own = space.work.slice(unary, unary + space.sizes[variable]);
        double total = Probabilities::sum_out(own);  // 1 but for rounding, which would show in a 1 or a half
        for (Index state = 0; state < own.size(); state++)
          explained.marginals[state_at[variable] + state, row] = own[state] / total;
        unary += own.size();
      }
    }
  }
}

// The masks of one case, and their logs: a state is ruled out if another is observed. See compiled/whole_plan.py.
void fill_masks(Array<const int16_t> codes, Array<const int32_t> mask_at, Array<double> values, Array<double> logs) {
  for (Index variable = 0; variable < codes.size(); variable++)
    for (Index cell = mask_at[variable], state = 0; cell < mask_at[variable + 1]; cell++, state++) {
      bool allowed = codes[variable] < 0 || codes[variable] == state;
      values[cell] = allowed;
      logs[cell] = allowed ? 0 : -INFINITY;
    }
}

}  // namespace

KERNEL(expect_pieces)
KERNEL(expect_replicates)
KERNEL(expect_in_lanes)
KERNEL(total_safe_pieces)
KERNEL(explain_pieces)
KERNEL(fill_masks)
