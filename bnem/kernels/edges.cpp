// The search for edges: the sufficient statistics of parent sets, and annealing over orders of the variables.
#include <math.h>

#include "boundary.h"

// Equivalent graphs score the same but for rounding, so every processor must round alike.
#pragma clang fp contract(off)

namespace {

// Sets cells[case] to the case's joint state of the scope, of which the last variable varies fastest.
void joint_states(Array<const int16_t, 2> states, Array<const int64_t> sizes, Array<const int64_t> scope,
                  Array<int32_t> cells) {
  cells.fill(0);
  for (Index variable : scope) {
    Array<const int16_t> own = states[variable];
    int32_t size = sizes[variable];
    for (Index i = 0; i < cells.size(); i++) cells[i] = cells[i] * size + own[i];
  }
}

// For each variable, the cases in which it is not in state 0, which is its commonest.
struct SparseStates {
  Array<const int64_t> sizes;  // [variable]
  Array<const int64_t> at;     // [variable + 1]: where its entries start
  Array<const int32_t> cases;  // [entry]
  Array<const int16_t> states;
};

// A table, and the cell of it that each case falls in.
struct Table {
  Array<const int32_t> cells;
  Array<const double> weights;
  Index child_states;
  Array<double> counts;  // [cell], at 0 on entry
};

// Σ n(x, u) log n(x, u) − Σ n(u) log n(u), for a child x and its parents u.
double greatest_log_likelihood(Array<const double> counts, Index child_states) {
  constexpr double ROUNDING = 1e-9;  // of a count that is found by subtraction
  double log_likelihood = 0;
  for (Index first = 0; first < counts.size(); first += child_states) {
    double row = 0;
    for (double count : counts.slice(first, first + child_states))
      if (count > ROUNDING) {
        row += count;
        log_likelihood += count * log(count);
      }
    if (row > 0) log_likelihood -= row * log(row);
  }
  return log_likelihood;
}

// Splits a table's counts by the state of one more parent, as [state, cell]. State 0 has whatever the others leave.
void split_counts(Table table, SparseStates sparse, Index parent, Array<double, 2> split) {
  split.flat().fill(0);
  for (Index entry = sparse.at[parent], end = sparse.at[parent + 1]; entry < end; entry++) {
    Index i = sparse.cases[entry];
    split[sparse.states[entry], table.cells[i]] += table.weights[i];
  }
  for (Index cell = 0; cell < table.counts.size(); cell++) {
    split[0, cell] = table.counts[cell];
    for (Index state = 1; state < split.size(); state++) split[0, cell] -= split[state, cell];
  }
}

// Returns a table's greatest log-likelihood, and writes the same with each of the `extras` as one more parent.
double table_log_likelihoods(Table table, SparseStates sparse, Array<const int64_t> extras, Array<double> room,
                             Array<double> with_extra) {
  for (Index i = 0; i < table.cells.size(); i++) table.counts[table.cells[i]] += table.weights[i];
  for (Index at = 0; at < extras.size(); at++) {
    Array<double, 2> split = room.as_matrix(sparse.sizes[extras[at]], table.counts.size());
    split_counts(table, sparse, extras[at], split);
    with_extra[at] = greatest_log_likelihood(split.flat(), table.child_states);
  }
  return greatest_log_likelihood(table.counts, table.child_states);
}

// Adds weight × x xᵀ to products[cell] for each case, where x is values[case].
void add_cross_products(Array<const int32_t> cells, Array<const double> weights, Array<const double, 2> values,
                        Array<double, 3> products) {
  for (Index i = 0; i < cells.size(); i++) {
    Array<const double> x = values[i];
    Array<double, 2> own = products[cells[i]];
    for (Index row = 0; row < x.size(); row++) {
      double weighted = weights[i] * x[row];
      for (Index column = 0; column < x.size(); column++) own[row, column] += weighted * x[column];
    }
  }
}

constexpr Index NO_SET = -1;

// Every variable's candidate parent sets, best first, one variable after another.
struct ParentSets {
  Array<const int64_t> at;          // [variable + 1]: where its sets start
  Array<const int32_t, 2> members;  // [set, place], ending in at least one negative number
  Array<const double> scores;       // [set]
  Array<const bool, 2> offered;     // [parent, child]: some set of the child has that parent

  // The child's best set, from `start` on, whose members all come before it.
  Index first_that_fits(Index child, Index start, Array<const int64_t> position) const {
    for (Index set = start; set < at[child + 1]; set++) {
      Array<const int32_t> parents = members[set];
      Index place = 0;
      while (parents[place] >= 0 && position[parents[place]] < position[child]) place++;
      if (parents[place] < 0) return set;
    }
    return NO_SET;
  }

  // The first position that comes after all the members of a set.
  Index earliest_child(Index set, Array<const int64_t> position) const {
    Index earliest = 0;
    for (Index place = 0; members[set, place] >= 0; place++)
      earliest = max(earliest, position[members[set, place]] + 1);
    return earliest;
  }
};

// An order that is being changed, one variable at a time: the mover.
struct Walk {
  Array<int64_t> order;          // [position]: its variable
  Array<int64_t> position;       // [variable]
  Array<int64_t> chosen;         // [variable]: its best set under the order
  Array<int64_t> with_mover;     // [variable]: its best set if the mover comes before it
  Array<int64_t> without_mover;  // [variable]: and if the mover comes after it
  Array<int64_t> movers_set;     // [position]: the mover's best set if it goes there
  Array<double> scores;          // [position]: of the whole order, less a constant, if the mover goes there

  Index size() const { return order.size(); }

  // Closes the gap that the mover leaves, and finds the others' best sets with the mover before them and after them.
  void take_out(const ParentSets &sets, Index mover) const {
    Index gap = position[mover];
    for (Index place = gap; place < size() - 1; place++) position[order[place] = order[place + 1]] = place;
    for (Index place = 0; place < size() - 1; place++) {
      Index other = order[place];
      with_mover[other] = without_mover[other] = chosen[other];
      if (!sets.offered[mover, other]) continue;
      if (place < gap) {
        position[mover] = -1;
        with_mover[other] = sets.first_that_fits(other, sets.at[other], position);
      } else {
        position[mover] = size();
        without_mover[other] = sets.first_that_fits(other, chosen[other], position);
      }
    }
  }

  void score_positions(const ParentSets &sets, Index mover) const {
    Index unserved = size();  // the positions below this have no set yet
    for (Index set = sets.at[mover]; set < sets.at[mover + 1] && unserved > 0; set++)
      for (Index earliest = sets.earliest_child(set, position); unserved > earliest;) movers_set[--unserved] = set;

    double lost = 0;  // by the variables that the mover has passed
    for (Index place = 0; place < size(); place++) {
      scores[place] = place < unserved ? -INFINITY : sets.scores[movers_set[place]] - lost;
      Index passed = order[place];
      if (place == size() - 1 || without_mover[passed] == NO_SET) lost = INFINITY;
      else lost += sets.scores[with_mover[passed]] - sets.scores[without_mover[passed]];
    }
  }

  // A position, with probability ∝ exp(score / temperature). The scores become cumulative odds.
  Index draw_position(double temperature, double uniform) const {
    constexpr double NEGLIGIBLE = -30;  // the log of odds that are not worth working out
    double peak = -INFINITY, total = 0;
    for (double score : scores) peak = max(peak, score);
    for (double &score : scores) {
      double log_odds = (score - peak) / temperature;
      if (log_odds > NEGLIGIBLE) total += exp(log_odds);
      score = total;
    }
    Index place = 0;
    while (scores[place] <= uniform * total && scores[place] < total) place++;
    return place;
  }

  void put_back(Index mover, Index target) const {
    for (Index place = 0; place < target; place++) chosen[order[place]] = without_mover[order[place]];
    for (Index place = size() - 1; place > target; place--) {
      Index other = order[place] = order[place - 1];
      position[other] = place;
      chosen[other] = with_mover[other];
    }
    order[target] = mover;
    position[mover] = target;
    chosen[mover] = movers_set[target];
  }
};

// Each array is [step of the walk].
struct Moves {
  Array<const int64_t> movers;
  Array<const double> temperatures, uniforms;
};

// Makes each move in turn. Returns the highest score met, and leaves its order in `best`.
// The first order must give every variable some set. A move never leads to one that does not.
double anneal(ParentSets sets, Walk walk, Moves moves, Array<int64_t> best) {
  for (Index place = 0; place < walk.size(); place++) walk.position[walk.order[place]] = place;
  for (Index child = 0; child < walk.size(); child++)
    walk.chosen[child] = sets.first_that_fits(child, sets.at[child], walk.position);

  double highest = -INFINITY;
  auto keep_if_best = [&] {
    double score = 0;
    for (Index set : walk.chosen) score += sets.scores[set];
    if (!(score > highest)) return;
    highest = score;
    for (Index place = 0; place < walk.size(); place++) best[place] = walk.order[place];
  };
  keep_if_best();
  for (Index step = 0; step < moves.movers.size(); step++) {
    Index mover = moves.movers[step];
    walk.take_out(sets, mover);
    walk.score_positions(sets, mover);
    walk.put_back(mover, walk.draw_position(moves.temperatures[step], moves.uniforms[step]));
    keep_if_best();
  }
  return highest;
}

}  // namespace

KERNEL(joint_states)
KERNEL(table_log_likelihoods)
KERNEL(add_cross_products)
KERNEL(anneal)
