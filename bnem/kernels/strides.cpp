// Forward-backward for learning: in scaled probabilities, several steps at a stride, with vectors across the states.
//
// For each joint state `fixed` of the static variables, a stride's matrix T carries the messages:
//
//   forward' = forward T,    backward = T backward',    ∂ log-likelihood / ∂T += forwardᵀ backward'.
//
// A link's posterior is its matrix times that gradient, cell by cell. Messages are rescaled only when they have grown
// small. Whatever underflows in a forward message would have been multiplied by the backward one, so the answer is
// exact while those stay moderate. If one does not, the result is NaN, and the caller turns to logarithms.
#include <math.h>

#include "boundary.h"
#include "vectors.h"

namespace {

constexpr int QUAD = 4;  // as STATES_PER_VECTOR in forward_backward.py
using Quad = VectorOf<QUAD>;
using Row = Array<Quad>;
using Matrix = Array<Quad, 2>;   // [state, quad of states]
using Table = Array<Quad, 3>;    // [fixed]: a Matrix
using Message = Array<Quad, 2>;  // [fixed]: a Row

constexpr double RESCALE_BELOW = 1e-30;
constexpr double NEGLIGIBLE = 1e-280;  // in a forward message. It is set to 0, since the very smallest floats are slow.
constexpr double MODERATE = 1e200;     // a backward message
constexpr double FLOOR = 1e-250;       // added to backward messages, so that none that should be large has underflowed
constexpr double FROM_FLOOR = 1e-200;  // a gradient that is so much smaller than its link's weight is 0 but for FLOOR

struct Strides {
  Array<const int64_t, 2> link_sizes;  // [link, axis]
  Array<const int64_t, 2> sizes;       // [stride, axis], with the states before and after rounded up to whole quads
  Array<const int64_t> cell_at;        // [stride + 1]
  Array<const int32_t, 2> halves;      // [product, earlier or later]
  Array<const int32_t> path;           // each sequence's strides
  Array<const int64_t> first;          // [sequence + 1]: its range in `path`
};

struct Workspace {
  Array<Quad> tables, gradients;  // of all strides
  Array<Quad> forward;            // for two sequences: the message before the first stride, and after each
  Array<double> factors;          // likewise, what each of those messages was rescaled by
  Array<Quad> backward;           // two messages: after a stride, and before it
};

// out = row matrix, in WIDTH quads of columns from `left` on. Returns lanes that add up to their sum.
template <int WIDTH> [[gnu::always_inline]] inline Quad multiply_columns(Row row, Matrix matrix, Row out, Index left) {
  __builtin_assume(row.shape[0] > 0);
  Quad upper[WIDTH] = {}, lower[WIDTH] = {};  // two sums side by side, for a shorter wait
  for (Index i = 0, top = 0; i < row.size(); i++, top += QUAD)
#pragma unroll
    for (int j = 0; j < WIDTH; j++) {
      const Quad &x = row[i];
      upper[j] = upper[j] + x[0] * matrix[top, left + j] + x[1] * matrix[top + 1, left + j];
      lower[j] = lower[j] + x[2] * matrix[top + 2, left + j] + x[3] * matrix[top + 3, left + j];
    }
  Quad total = 0;
  for (int j = 0; j < WIDTH; j++) total += out[left + j] = upper[j] + lower[j];
  return total;
}

// out = row matrix. Returns lanes that add up to the sum of `out`.
// It takes as many columns at once as the registers hold, and then those that are left.
template <int WIDTH = 6> [[gnu::always_inline]] inline Quad multiply(Row row, Matrix matrix, Row out, Index left = 0) {
  Quad total = 0;
  for (; left + WIDTH <= out.size(); left += WIDTH) total += multiply_columns<WIDTH>(row, matrix, out, left);
  if constexpr (WIDTH > 1)
    if (left < out.size()) total += multiply<WIDTH - 1>(row, matrix, out, left);
  return total;
}

// The sum of the lanes of each of four quads.
[[gnu::always_inline]] inline Quad lane_sums(Quad a, Quad b, Quad c, Quad d) {
  Quad ab = Quad{a[0], b[0], a[2], b[2]} + Quad{a[1], b[1], a[3], b[3]};
  Quad cd = Quad{c[0], d[0], c[2], d[2]} + Quad{c[1], d[1], c[3], d[3]};
  return Quad{ab[0], ab[1], cd[0], cd[1]} + Quad{ab[2], ab[3], cd[2], cd[3]};
}

// out = matrix column + floor. Returns lanes that add up to the sum of `out`.
[[gnu::always_inline]] inline Quad multiply_back(Matrix matrix, Row column, Row out, double floor = 0) {
  __builtin_assume(column.shape[0] > 0);
  Quad total = 0;
  for (Index i = 0; i < out.size(); i++) {
    Quad sums[QUAD] = {};
    for (Index j = 0; j < column.size(); j++)
      for (int lane = 0; lane < QUAD; lane++) sums[lane] += matrix[QUAD * i + lane, j] * column[j];
    total += out[i] = lane_sums(sums[0], sums[1], sums[2], sums[3]) + floor;
  }
  return total;
}

// matrix += columnᵀ row
void add_outer_product(Row column, Row row, Matrix matrix) {
  __builtin_assume(column.shape[0] > 0 && row.shape[0] > 0);
  for (Index i = 0; i < column.size(); i++) {
    Quad left = column[i];
    for (Index j = 0; j < row.size(); j++) {
      Quad right = row[j];
      for (int lane = 0; lane < QUAD; lane++) matrix[QUAD * i + lane, j] += left[lane] * right;
    }
  }
}

// Multiplies a message by a factor, and drops what is then negligible. Returns lanes that add up to its sum.
Quad rescale(Message message, double factor, double negligible) {
  Quad total = 0;
  for (Quad &quad : message.flat()) {
    total += quad *= factor;
    quad = quad < negligible ? 0 : quad;
  }
  return total;
}

// Multiplies a message by a step's emission densities. Returns lanes that add up to its sum.
Quad emit(Message message, Row emission) {
  Quad total = 0;
  for (Index fixed = 0; fixed < message.size(); fixed++)
    for (Index j = 0; j < emission.size(); j++) total += message[fixed, j] *= emission[j];
  return total;
}

Index quads(uint64_t cells) { return cells / QUAD; }

double &at(Matrix matrix, Index row, uint64_t column) {
  return reinterpret_cast<double *>(&matrix[row, column / QUAD])[column % QUAD];
}

// How far the messages have come along one sequence.
struct Cursor {
  Index low, high;   // its range in the path
  Index step;        // the messages stand before this stride
  Index message_at;  // where the forward one starts
  Index factors_at;  // where those of the path would start, for this sequence's to be in its room
  double weight = 1;
};

constexpr int ANY = 0;

// One pass. If every message is one row of so many QUADS, all sizes are constants, and most loops are compiled away.
template <int QUADS> struct Pass : Strides, Workspace {
  Optional<Array<Quad>> emissions;  // [step, quad of states after]; the backward pass makes them posteriors

  Index links() const { return link_sizes.size(); }
  Index fixeds(Index stride) const { return QUADS != ANY ? 1 : sizes[stride, 0]; }
  Index befores(Index stride) const { return QUADS != ANY ? QUADS : quads(sizes[stride, 1]); }
  Index afters(Index stride) const { return QUADS != ANY ? QUADS : quads(sizes[stride, 2]); }

  Table among(Array<Quad> all, Index stride, Index rows, Index columns) const {
    Index start = QUADS != ANY ? QUAD * QUADS * QUADS * stride : quads(cell_at[stride]);
    return {all.slice(start, start + fixeds(stride) * QUAD * rows * columns).data,
            {fixeds(stride), QUAD * rows, columns}};
  }
  Table table(Index stride) const { return among(tables, stride, befores(stride), afters(stride)); }
  Table gradient(Index stride) const { return among(gradients, stride, befores(stride), afters(stride)); }

  Message before(Array<Quad> room, Index stride) const { return room.as_matrix(fixeds(stride), befores(stride)); }
  Message after(Array<Quad> room, Index stride) const { return room.as_matrix(fixeds(stride), afters(stride)); }
  Row emission(Index step, Index stride) const {
    return emissions.value.slice(step * afters(stride), (step + 1) * afters(stride));
  }

  // Calls visit(fixed, before, after) for each cell of a link, in order.
  void for_each_cell(Index link, auto visit) const {
    for (Index fixed = 0; fixed < link_sizes[link, 0]; fixed++)
      for (Index before = 0; before < link_sizes[link, 1]; before++)
        for (Index after = 0; after < link_sizes[link, 2]; after++) visit(fixed, before, after);
  }

  void lay_out_links(Array<const double> cells) const {
    for (Index link = 0, cell = 0; link < links(); link++) {
      Table own = table(link);
      for_each_cell(link,
                    [&](Index fixed, Index before, Index after) { at(own[fixed], before, after) = cells[cell++]; });
    }
  }

  // P = E L, for an earlier stride E and a later one L.
  void multiply_halves() const {
    for (Index pair = 0; pair < halves.size(); pair++) {
      Index earlier = halves[pair, 0], later = halves[pair, 1], product = links() + pair;
      for (Index fixed = 0; fixed < fixeds(product); fixed++) {
        Matrix E = table(earlier)[fixed], L = table(later)[fixed], P = table(product)[fixed];
        for (Index i = 0; i < P.size(); i++) multiply(E[i], L, P[i]);
      }
    }
  }

  // The chain rule for P = E L: ∂L += Eᵀ ∂P, and ∂E += ∂P Lᵀ.
  void share_between_halves() const {
    for (Index pair = halves.size() - 1; pair >= 0; pair--) {
      Index earlier = halves[pair, 0], later = halves[pair, 1], product = links() + pair;
      Row share = backward.slice(0, afters(earlier));
      for (Index fixed = 0; fixed < fixeds(product); fixed++) {
        Matrix E = table(earlier)[fixed], dE = gradient(earlier)[fixed], dP = gradient(product)[fixed];
        for (Index i = 0; i < dP.size(); i++) {
          add_outer_product(E[i], dP[i], gradient(later)[fixed]);
          multiply_back(table(later)[fixed], dP[i], share);
          for (Index j = 0; j < share.size(); j++) dE[i, j] += share[j];
        }
      }
    }
  }

  // Begins a sequence, in one of the two rooms for forward messages.
  Cursor start(Index sequence, double weight, Index room) const {
    Index low = first[sequence], high = first[sequence + 1];
    Message message = before(forward.from(room * (forward.size() / 2)), path[low]);
    message.flat().fill(0);
    for (Index fixed = 0; fixed < message.size(); fixed++) message[fixed, 0][0] = 1;
    return {low, high, low, room * (forward.size() / 2), room * (factors.size() / 2) - low, weight};
  }

  // Takes the forward message over one stride. Adds to the log-probability, which becomes NaN if it underflows.
  [[gnu::always_inline]] void step_forward(Cursor &cursor, double &log_probability) const {
    Index step = cursor.step++, stride = path[step];
    Message earlier = before(forward.from(cursor.message_at), stride);
    cursor.message_at += earlier.flat().size();
    Message later = after(forward.from(cursor.message_at), stride);

    Quad mass = 0;
    for (Index fixed = 0; fixed < later.size(); fixed++)
      mass += multiply(earlier[fixed], table(stride)[fixed], later[fixed]);
    if (emissions.given) mass = emit(later, emission(step, stride));

    double &factor = factors[cursor.factors_at + step] = 1;
    if (cursor.step == cursor.high || !any(mass > RESCALE_BELOW)) {
      double total = lane_sum(mass);
      log_probability += total > NEGLIGIBLE ? log(total) : NAN;
      rescale(later, factor = 1 / total, NEGLIGIBLE);
    }
  }

  // Takes a step's emissions into its backward message, and puts the posterior of its states in their place.
  void absorb(Row emission, Message filtered, Message later, double factor) const {
    for (Index j = 0; j < emission.size(); j++) {
      Quad posterior = 0;
      for (Index fixed = 0; fixed < later.size(); fixed++) {
        posterior += filtered[fixed, j] * later[fixed, j];
        later[fixed, j] *= emission[j];
      }
      emission[j] = posterior * (1 / factor);
    }
  }

  // Takes the weighted backward message, in `room`, over one stride, and adds that stride's gradient.
  // Returns lanes that add up to a bound on the message.
  [[gnu::always_inline]] Quad step_backward(Cursor &cursor, Array<Quad> room) const {
    Index step = --cursor.step, stride = path[step];
    Message later = after(room, stride), earlier = before(room.from(room.size() / 2), stride);

    Quad mass = 0;
    double factor = factors[cursor.factors_at + step];
    if (factor != 1) mass = rescale(later, factor, 0);
    if (emissions.given) absorb(emission(step, stride), after(forward.from(cursor.message_at), stride), later, factor);

    cursor.message_at -= earlier.flat().size();
    Message filtered = before(forward.from(cursor.message_at), stride);
    for (Index fixed = 0; fixed < later.size(); fixed++) {
      mass += multiply_back(table(stride)[fixed], later[fixed], earlier[fixed], cursor.weight * FLOOR);
      add_outer_product(filtered[fixed], later[fixed], gradient(stride)[fixed]);
    }
    for (Index j = 0; j < earlier.flat().size(); j++) room[j] = earlier.flat()[j];
    return mass;
  }

  // Adds up all the strides' gradients. Returns the weighted log-probability, or NaN if it cannot be trusted.
  // Each step waits for the one before, so one sequence goes forward while the last goes backward.
  double along_chains(Array<const double> weights) const {
    Quad registers[QUADS != ANY ? 2 * QUADS : 1] = {};
    Array<Quad> room = QUADS != ANY ? Array<Quad>{registers, {2 * QUADS}} : backward;
    Cursor last = {};
    double total = 0;
    for (Index sequence = 0, started = 0; sequence <= weights.size(); sequence++) {
      Cursor next = {};
      if (sequence < weights.size()) {
        if (weights[sequence] == 0) {
          for (Index step = first[sequence]; step < first[sequence + 1] && emissions.given; step++)
            emission(step, path[step]).fill(0);
          continue;
        }
        next = start(sequence, weights[sequence], started++ % 2);
      }
      if (last.step > last.low) after(room, path[last.high - 1]).flat().fill(last.weight);

      double log_probability = 0;
      Quad backward_mass = 0;
      while (next.step < next.high || last.step > last.low) {
        if (next.step < next.high) step_forward(next, log_probability);
        if (last.step > last.low) backward_mass += step_backward(last, room);
      }
      if (isnan(log_probability) || !(lane_sum(backward_mass) / last.weight < MODERATE)) return NAN;
      total += next.weight * log_probability;
      last = next;
    }
    return total;
  }

  void collect_posteriors(Array<const double> cells, Array<double> posteriors) const {
    for (Index link = 0, end = 0; link < links(); link++) {
      Table own = gradient(link);
      Index start = end;
      double weight = 0;
      for_each_cell(link, [&](Index fixed, Index before, Index after) {
        weight += posteriors[end] = cells[end] * at(own[fixed], before, after);
        end++;
      });
      for (Index cell = start; cell < end; cell++)
        if (posteriors[cell] < FROM_FLOOR * weight * cells[cell]) posteriors[cell] = 0;
    }
  }
};

// Writes the weighted posterior of each of the links' cells. Returns the weighted log-probability, or NaN.
template <int QUADS> [[gnu::flatten]] double forward_backward(Strides strides, Workspace workspace,
                                                              Array<const double> links, Array<const double> weights,
                                                              Optional<Array<Quad>> emissions,
                                                              Array<double> posteriors) {
  Pass<QUADS> pass{strides, workspace, emissions};
  pass.lay_out_links(links);
  pass.multiply_halves();
  double log_probability = pass.along_chains(weights);
  pass.share_between_halves();
  pass.collect_posteriors(links, posteriors);
  return log_probability;
}

}  // namespace

KERNEL_NAMED(forward_backward, forward_backward<ANY>)
KERNEL_NAMED(forward_backward_of_4_states, forward_backward<1>)
KERNEL_NAMED(forward_backward_of_8_states, forward_backward<2>)
