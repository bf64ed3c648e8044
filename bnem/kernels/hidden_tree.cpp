// The upward and downward sweeps of a tree of latent variables, each with one observed child. The states of a latent
// variable are the lanes of a vector. inference/hidden_tree.py describes each array.
#include <math.h>

#include "boundary.h"
#include "vectors.h"

namespace {

constexpr int STATES = 16;        // as in hidden_tree.py
constexpr double TINY = 1e-300;   // stands in for a divisor of 0, whose dividend is 0 too
constexpr double SMALL = 1e-100;  // a message with a smaller sum is scaled up

using States = VectorOf<STATES>;
using Rows = Array<const double, 2>;  // [row, state]

// The parent of a root is one more node, the top, which is always in its first state.
struct Tree {
  Array<const int64_t> parents_first, parents, emissions_at;
  Array<const double, 3> transitions, transposed;
  Rows emissions;

  Index size() const { return parents.size(); }
};

// Room for the cases that are swept together. Each is [node, case, state].
struct Messages {
  Array<double, 3> below;   // in proportion to P(what is observed below the node | its state)
  Array<double, 3> upward;  // the same given its parent's state. Going down, the parent's posterior over that.
  Array<double, 3> posteriors;
};

States at(Rows rows, Index row) { return load<STATES>(rows[row], 0); }
void set(Array<double, 2> rows, Index row, States states) { store(rows[row], 0, states); }

// The sum of a matrix's rows, each times its weight.
States weighted_rows(Array<const double> weights, Rows matrix) {
  States even = 0, odd = 0;
#pragma unroll
  for (Index row = 0; row < STATES; row += 2) {
    even += weights[row] * at(matrix, row);
    odd += weights[row + 1] * at(matrix, row + 1);
  }
  return even + odd;
}

// Finds the posteriors of the cases from `first` on, and the `logs` of their probabilities.
void sweep(const Tree &tree, Array<const int16_t, 2> codes, Index first, const Messages &messages, Array<double> logs) {
  auto [below, upward, posteriors] = messages;
  Index top = tree.size(), cases = logs.size();
  for (Index node = 0; node <= top; node++)
    for (Index c = 0; c < cases; c++) {
      Index code = node < top ? codes[node, first + c] : -1;
      set(below[node], c, code < 0 ? States(1) : at(tree.emissions, tree.emissions_at[node] + code));
    }
  logs.fill(0);
  for (Index turn = top - 1; turn >= 0; turn--) {
    Index node = tree.parents_first[turn];
    Array<double, 2> of_parent = below[tree.parents[node]];
    for (Index c = 0; c < cases; c++) {
      States message = weighted_rows(below[node][c], tree.transposed[node]), product = at(of_parent, c) * message;
      set(upward[node], c, message);
      if (double total = lane_sum(product); total < SMALL && total > 0) logs[c] += log(total), product /= total;
      set(of_parent, c, product);
    }
  }
  for (Index c = 0; c < cases; c++) {
    logs[c] += log(below[top, c, 0]);
    set(posteriors[top], c, 0);
    posteriors[top, c, 0] = 1;
  }
  for (Index node : tree.parents_first) {
    for (Index c = 0; c < cases; c++)
      set(upward[node], c, at(posteriors[tree.parents[node]], c) / (at(upward[node], c) + TINY));
    for (Index c = 0; c < cases; c++)
      set(posteriors[node], c, at(below[node], c) * weighted_rows(upward[node][c], tree.transitions[node]));
  }
}

// Fills each case's log-probability, and adds the expected counts. Those of `transitions` lack the probabilities
// themselves as a factor.
void expect_hidden_tree(Tree tree, Array<const int16_t, 2> codes, Messages messages, Array<double> logs,
                        Array<double, 3> transitions, Array<double, 2> emissions) {
  for (Index first = 0; first < logs.size(); first += messages.below.shape[1]) {
    Index end = min(first + messages.below.shape[1], logs.size());
    sweep(tree, codes, first, messages, logs.slice(first, end));
    for (Index node = 0; node < tree.size(); node++) {
      Rows below = messages.below[node], above = messages.upward[node];
      for (Index row = 0; row < STATES; row += 2) {
        States even = at(transitions[node], row), odd = at(transitions[node], row + 1);
        for (Index c = 0; c < end - first; c++) {
          even += above[c, row] * at(below, c);
          odd += above[c, row + 1] * at(below, c);
        }
        set(transitions[node], row, even), set(transitions[node], row + 1, odd);
      }
      for (Index c = first; c < end; c++) {
        if (codes[node, c] < 0) continue;
        Index row = tree.emissions_at[node] + codes[node, c];
        set(emissions, row, at(emissions, row) + at(messages.posteriors[node], c - first));
      }
    }
  }
}

// For each blank cell, adds the posterior means of its node's `functions` of the latent state to `sums`.
void add_hidden_tree_means(Tree tree, Array<const int16_t, 2> codes, Messages messages, Array<double> logs,
                           Array<const int64_t> functions_at, Rows functions, Array<double, 2> sums) {
  for (Index first = 0; first < logs.size(); first += messages.below.shape[1]) {
    Index end = min(first + messages.below.shape[1], logs.size());
    sweep(tree, codes, first, messages, logs.slice(first, end));
    for (Index node = 0; node < tree.size(); node++)
      for (Index c = first; c < end; c++) {
        if (codes[node, c] >= 0) continue;
        States posterior = at(messages.posteriors[node], c - first);
        for (Index function = functions_at[node]; function < functions_at[node + 1]; function++)
          sums[function, c] += lane_sum(posterior * at(functions, function));
      }
  }
}

}  // namespace

KERNEL(expect_hidden_tree)
KERNEL(add_hidden_tree_means)
