// The search for edges: annealing over orders of the variables.
#include <math.h>

#include "boundary.h"

// Equivalent graphs score the same but for rounding, so every processor must round alike.
#pragma clang fp contract(off)

namespace {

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

KERNEL(anneal)
