// Conditioning Gaussian variables on the values that a case observes. inference/mixed/gaussian.py has the method.
#include <math.h>

#include "boundary.h"

namespace {

// A variable's slot is its place among the blanks that a case integrates out. It is negative if it is observed, or
// this.
constexpr int32_t BARREN = -2;

constexpr int32_t NONE = -1;
constexpr double LOG_2_PI = 1.8378770664093454836;
constexpr double EPSILON = 0x1p-52;
constexpr double LEAST_PRECISION = 1e-250;  // less counts as none, which keeps clear of underflow
constexpr double MOST_CANCELLATION = 1e4;   // how many times larger than a variance the terms of its sum may be
constexpr double MOST_ROUNDING = 0.1;       // in a residual, as a share of its standard deviation

// Regression i is that of continuous variable i. It has a row of parameters for each joint state of its discrete
// parents.
struct Regressions {
  Array<const int64_t> parents_at;
  Array<const int32_t> parents;
  Array<const int64_t> given_at, given, strides, parameters_at, statistics_at;

  Index size() const { return parameters_at.size(); }

  Array<const int32_t> parents_of(Index child) const { return parents.slice(parents_at[child], parents_at[child + 1]); }

  Index row(Index child, Array<const int16_t> states) const {
    Index row = 0;
    for (Index at = given_at[child]; at < given_at[child + 1]; at++) row += strides[at] * states[given[at]];
    return row;
  }
};

// One row of one regression: child = intercept + weights · parents + noise.
struct Regression {
  Index child, row, first;  // `first` is where its weights, intercept and variance start among the parameters
  Array<const int32_t> parents;
  Array<const double> weights;
  double intercept, variance;

  Regression(const Regressions &all, Index child, Array<const double> parameters, Array<const int16_t> states)
      : child(child), row(all.row(child, states)), parents(all.parents_of(child)) {
    first = all.parameters_at[child] + row * (parents.size() + 2);
    weights = parameters.slice(first, first + parents.size());
    intercept = parameters[first + parents.size()];
    variance = parameters[variance_at()];
  }

  Index variance_at() const { return first + parents.size() + 1; }

  // Of an input in the residual. The inputs are the parents, and then the child.
  double coefficient(Index input) const { return input < weights.size() ? -weights[input] : 1; }

  double residual(Array<const double> values) const {
    double residual = values[child] - intercept;
    for (Index at = 0; at < parents.size(); at++) residual -= weights[at] * values[parents[at]];
    return residual;
  }
};

// Room for a list of the blanks that one regression involves.
struct Terms {
  Array<int32_t> slots, inputs;

  // Returns how many there are. Which cells are blank is unpredictable, so this does not branch on it.
  Index find(Index child, Array<const int32_t> parents, Array<const int32_t> slot_of) const {
    Index count = 0;
    for (Index input = 0; input <= parents.size(); input++) {
      slots[count] = slot_of[input < parents.size() ? parents[input] : child];
      inputs[count] = input;
      count += slots[count] >= 0;
    }
    return count;
  }
};

// Lists of integers, each integer in at most one. They give the latest addition first.
struct Lists {
  Array<int32_t> first, next;

  void add(Index list, Index member) const {
    next[member] = first[list];
    first[list] = member;
  }

  void for_each(Index list, auto visit) const {
    for (Index member = first[list]; member != NONE; member = next[member]) visit(member);
  }
};

// What conditioning will touch in each case, whatever the parameters.
template <class Int32, class Int64> struct PlanOf {
  Array<Int32, 2> slots, blanks;
  Array<Int64> order_at;
  Array<Int32> order;
  Array<Int64> links_at;
  Array<Int32> links;

  Array<Int32> regressions(Index c) const { return order.slice(order_at[c], order_at[c + 1]); }
};
using Plan = PlanOf<const int32_t, const int64_t>;

// The symbolic factorisation. A blank is linked to the later blanks of each regression in which it is the first, and
// to those that the elimination of an earlier blank leaves it with. On entry, every slot of a blank is 0.
void plan_elimination(const Regressions &regressions, PlanOf<int32_t, int64_t> plan, Terms terms, Lists led_by,
                      Lists passed_to, Array<int32_t> linked_to) {
  Index blanks = plan.blanks.shape[1], ordered = 0, linked = 0;
  for (Index c = 0; c < plan.slots.size(); c++) {
    Array<int32_t> slots = plan.slots[c];
    for (Index variable = regressions.size() - 1, slot = 0; slot < blanks; variable--)
      if (slots[variable] >= 0) plan.blanks[c, slots[variable] = slot++] = variable;

    led_by.first.fill(NONE), passed_to.first.fill(NONE), linked_to.fill(NONE);
    for (Index child = 0; child < regressions.size(); child++) {
      if (slots[child] == BARREN) continue;
      int32_t first = blanks;
      for (int32_t slot : terms.slots.slice(0, terms.find(child, regressions.parents_of(child), slots)))
        first = min(first, slot);
      led_by.add(first, child);
    }

    Array<int64_t> links_at = plan.links_at.from(c * blanks);
    for (Index slot = 0; slot < blanks; slot++) {
      int32_t nearest = blanks;
      auto link = [&](Array<const int32_t> others) {
        for (int32_t other : others)
          if (other != slot && linked_to[other] != slot) {
            linked_to[other] = slot;
            plan.links[linked++] = other;
            nearest = min(nearest, other);
          }
      };
      led_by.for_each(slot, [&](Index child) {
        plan.order[ordered++] = child;
        link(terms.slots.slice(0, terms.find(child, regressions.parents_of(child), slots)));
      });
      passed_to.for_each(slot,
                         [&](Index earlier) { link(plan.links.slice(links_at[earlier], links_at[earlier + 1])); });
      links_at[slot + 1] = linked;
      passed_to.add(nearest, slot);
    }
    led_by.for_each(blanks, [&](Index child) { plan.order[ordered++] = child; });
    plan.order_at[c + 1] = ordered;
  }
}

// The posterior of one completion's blanks. Each is a regression on the later blanks that it is linked to.
struct Blanks {
  Array<const int64_t> links_at;
  Array<const int32_t> links;       // the case's own
  Array<double> means, precisions;  // [slot]. Until `solve`, the means are the regressions' intercepts.
  Array<double> weights;            // [link]

  Index size() const { return means.size(); }

  // Calls visit(link, the slot that it leads to).
  void for_links(Index slot, auto visit) const {
    for (Index link = links_at[slot] - links_at[0], end = links_at[slot + 1] - links_at[0]; link < end; link++)
      visit(link, links[link]);
  }

  // Takes in the equation `row · blanks = target + noise` by Givens rotations without square roots (Gentleman, 1973),
  // and returns the weighted square that is left of it. `slot` is the first in `row`, which ends as zeros.
  double absorb(Array<double> row, Index slot, double target, double precision) const {
    while (slot < size()) {
      double coefficient = row[slot], gain = precision * coefficient * coefficient;
      row[slot] = 0;
      double kept = 1, taken = 0;
      if (gain < LEAST_PRECISION) coefficient = 0;
      else {
        double total = precisions[slot] + gain;
        kept = precisions[slot] / total;
        taken = precision * coefficient / total;
        precisions[slot] = total;
      }
      precision *= kept;
      double intercept = means[slot];
      means[slot] = kept * intercept + taken * target;
      target -= coefficient * intercept;
      Index next = size();
      for_links(slot, [&](Index link, Index other) {
        double own = row[other], rest = precision == 0 ? 0 : own + coefficient * weights[link];
        weights[link] = kept * weights[link] - taken * own;
        row[other] = rest;
        next = min(next, rest == 0 ? size() : other);
      });
      slot = next;
    }
    return precision * target * target;
  }

  // Solves x = inputs + weights x, in place.
  void solve(Array<double> x) const {
    for (Index slot = size() - 1; slot >= 0; slot--)
      for_links(slot, [&](Index link, Index other) { x[slot] += weights[link] * x[other]; });
  }

  // Turns the coefficients of a sum of blanks into its loadings on their standardised noises.
  void to_loadings(Array<double> x) const {
    for (Index slot = 0; slot < size(); slot++) {
      if (x[slot] == 0) continue;
      for_links(slot, [&](Index link, Index other) { x[other] += weights[link] * x[slot]; });
      x[slot] /= sqrt(precisions[slot]);
    }
  }
};

// The blanks' variances, and their covariances along the links alone (Takahashi, Fagan and Chen, 1973).
struct Covariances {
  Array<double> variances, of_links;
  Array<double> weight_on, with;  // [slot]: scratch. The first is 0 between uses.

  // Finds those of one blank from those of the later ones. Returns whether its variance kept its digits.
  bool extend(const Blanks &blanks, Index slot) const {
    blanks.for_links(slot, [&](Index link, Index other) {
      weight_on[other] = blanks.weights[link];
      with[other] = 0;
    });
    blanks.for_links(slot, [&](Index, Index other) {
      double sum = weight_on[other] * variances[other];
      blanks.for_links(other, [&](Index link, Index third) {
        sum += weight_on[third] * of_links[link];
        with[third] += weight_on[other] * of_links[link];
      });
      with[other] += sum;
    });
    double variance = 1 / blanks.precisions[slot], terms = 0;
    blanks.for_links(slot, [&](Index link, Index other) {
      of_links[link] = with[other];
      variance += weight_on[other] * with[other];
      terms += weight_on[other] * weight_on[other] * variances[other];
      weight_on[other] = 0;
    });
    variances[slot] = variance;
    return terms <= MOST_CANCELLATION * variance;
  }
};

struct Completions {
  Array<const double, 2> values;
  Array<const int64_t> first;
  Array<const int16_t, 2> states;
  Plan plan;
};

struct Posteriors {
  Array<double, 2> means, precisions;
  Array<double> weights;

  // Calls visit(case, completion, its blanks).
  void for_each(const Completions &cases, auto visit) const {
    Index size = means.shape[1], start = 0;
    for (Index c = 0; c < cases.values.size(); c++) {
      Array<const int64_t> links_at = cases.plan.links_at.slice(c * size, (c + 1) * size + 1);
      Array<const int32_t> links = cases.plan.links.slice(links_at[0], links_at[size]);
      for (Index at = cases.first[c]; at < cases.first[c + 1]; at++, start += links.size())
        visit(c, at, Blanks{links_at, links, means[at], precisions[at], weights.slice(start, start + links.size())});
    }
  }
};

// Finds each completion's posterior, and the log-density of its observed values. `posteriors` and `row` start as zeros.
void condition_gaussians(const Regressions &regressions, Array<const double> parameters, Array<const double> logs,
                         const Completions &cases, const Posteriors &posteriors, Array<double> log_densities,
                         Terms terms, Array<double> row) {
  posteriors.for_each(cases, [&](Index c, Index completion, const Blanks &blanks) {
    Array<const int32_t> children = cases.plan.regressions(c);
    double deviance = (children.size() - blanks.size()) * LOG_2_PI;
    for (Index child : children) {
      Regression regression(regressions, child, parameters, cases.states[completion]);
      Index first = blanks.size(), count = first ? terms.find(child, regression.parents, cases.plan.slots[c]) : 0;
      for (Index term = 0; term < count; term++) {
        row[terms.slots[term]] = regression.coefficient(terms.inputs[term]);
        first = min<Index>(first, terms.slots[term]);
      }
      double target = -regression.residual(cases.values[c]);  // the blanks' values are 0
      deviance += logs[regression.variance_at()] + blanks.absorb(row, first, target, 1 / regression.variance);
    }
    blanks.solve(blanks.means);
    for (double precision : blanks.precisions) deviance += log(precision);
    log_densities[completion] = isfinite(deviance) ? -deviance / 2 : -INFINITY;
  });
}

// Sets `inputs` to a regression's parents and then its child, with the blanks at their means. Returns their number.
Index fill_inputs(const Regression &regression, const Completions &cases, Index c, const Blanks &blanks, Terms terms,
                  Array<double> inputs) {
  Array<const double> values = cases.values[c];
  for (Index at = 0; at < regression.parents.size(); at++) inputs[at] = values[regression.parents[at]];
  inputs[regression.parents.size()] = values[regression.child];
  Index count = blanks.size() ? terms.find(regression.child, regression.parents, cases.plan.slots[c]) : 0;
  for (Index term = 0; term < count; term++) inputs[terms.inputs[term]] = blanks.means[terms.slots[term]];
  return count;
}

double residual_of(const Regression &regression, Array<const double> inputs) {
  double residual = inputs[regression.weights.size()] - regression.intercept;
  for (Index at = 0; at < regression.weights.size(); at++) residual -= regression.weights[at] * inputs[at];
  return residual;
}

// Adds to a row's statistics what the covariance of its `count` blanks adds. `block` has room for that covariance.
void add_uncertainty(const Regression &regression, const Blanks &blanks, const Covariances &covariances, Terms terms,
                     Index count, double weight, Array<double> block, Array<double> statistics) {
  Array<double, 2> covariance = block.as_matrix(count, count);
  for (Index a = 0; a < count; a++) {
    covariance[a, a] = covariances.variances[terms.slots[a]];
    if (count == 1) break;
    blanks.for_links(terms.slots[a], [&](Index link, Index to) { covariances.with[to] = covariances.of_links[link]; });
    for (Index b = 0; b < count; b++)
      if (terms.slots[b] > terms.slots[a]) covariance[a, b] = covariance[b, a] = covariances.with[terms.slots[b]];
  }
  Index parents = regression.parents.size(), width = parents + 2, residual = parents + 1;
  Array<double, 2> products = statistics.as_matrix(width, width);
  for (Index a = 0; a < count; a++) {
    Index input = terms.inputs[a];
    double coefficient = regression.coefficient(input), with_residual = 0;
    for (Index b = 0; b < count; b++) with_residual += regression.coefficient(terms.inputs[b]) * covariance[a, b];
    products[residual, residual] += weight * coefficient * with_residual;
    statistics[width * width] += weight * coefficient * coefficient * covariance[a, a];
    if (input == parents) continue;
    products[residual, input] += weight * with_residual;
    for (Index b = 0; b <= a; b++) products[input, terms.inputs[b]] += weight * covariance[a, b];
  }
}

// A change of low rank in each completion's covariance: left' right. Both are [completion, rank, slot].
struct Correction {
  Array<const double, 3> left, right;

  void apply(Index completion, const Blanks &blanks, const Covariances &covariances) const {
    for (Index rank = 0; rank < left.shape[1]; rank++) {
      Array<const double> a = left[completion][rank], b = right[completion][rank];
      for (Index slot = 0; slot < blanks.size(); slot++) {
        covariances.variances[slot] += a[slot] * b[slot];
        blanks.for_links(slot, [&](Index link, Index other) { covariances.of_links[link] += a[slot] * b[other]; });
      }
    }
  }
};

// Adds each completion's weighted E[z z'] to the lower triangles of the statistics, with z = (parents, 1, residual).
void add_gaussian_statistics(const Regressions &regressions, Array<const double> parameters, const Completions &cases,
                             const Posteriors &posteriors, const Correction &correction, Array<const double> weights,
                             Array<double> all_statistics, Terms terms, const Covariances &covariances, Array<double> z,
                             Array<double> block) {
  posteriors.for_each(cases, [&](Index c, Index completion, const Blanks &blanks) {
    double weight = weights[completion];
    if (weight == 0) return;
    for (Index slot = blanks.size() - 1; slot >= 0; slot--) covariances.extend(blanks, slot);
    correction.apply(completion, blanks, covariances);
    for (Index child : cases.plan.regressions(c)) {
      Regression regression(regressions, child, parameters, cases.states[completion]);
      Index width = regression.parents.size() + 2, size = width * width + 1;
      Array<double> statistics = all_statistics.from(regressions.statistics_at[child] + regression.row * size);
      Index count = fill_inputs(regression, cases, c, blanks, terms, z);
      z[width - 1] = residual_of(regression, z);
      z[width - 2] = 1;
      for (Index left = 0; left < width; left++) {
        double weighted = weight * z[left];
        for (Index right = 0; right <= left; right++) statistics[left * width + right] += weighted * z[right];
      }
      if (count) add_uncertainty(regression, blanks, covariances, terms, count, weight, block, statistics);
    }
  });
}

// Sets each blank's variance. One whose terms cancel is found from its loadings, as a sum of squares.
void gaussian_variances(const Completions &cases, const Posteriors &posteriors, Array<double, 2> variances,
                        Covariances covariances, Array<double> loadings) {
  posteriors.for_each(cases, [&](Index, Index completion, const Blanks &blanks) {
    covariances.variances = variances[completion];
    for (Index slot = blanks.size() - 1; slot >= 0; slot--) {
      if (covariances.extend(blanks, slot)) continue;
      loadings.fill(0);
      loadings[slot] = 1;
      blanks.to_loadings(loadings);
      covariances.variances[slot] = 0;
      for (double loading : loadings) covariances.variances[slot] += loading * loading;
    }
  });
}

// Turns the coefficients of some sums of blanks into loadings. They are [completion, sum, slot].
void gaussian_loadings(const Completions &cases, const Posteriors &posteriors, Array<double, 3> sums) {
  posteriors.for_each(cases, [&](Index, Index completion, const Blanks &blanks) {
    for (Index sum = 0; sum < sums.shape[1]; sum++) blanks.to_loadings(sums[completion][sum]);
  });
}

// Turns values of the standardised noises into the blanks' deviations from their means. They are [completion, any,
// slot].
void gaussian_deviations(const Completions &cases, const Posteriors &posteriors, Array<double, 3> noises) {
  posteriors.for_each(cases, [&](Index, Index completion, const Blanks &blanks) {
    for (Index at = 0; at < noises.shape[1]; at++) {
      Array<double> x = noises[completion][at];
      for (Index slot = 0; slot < blanks.size(); slot++) x[slot] /= sqrt(blanks.precisions[slot]);
      blanks.solve(x);
    }
  });
}

// Sets `unresolved[case]` to a variable whose standard deviation is no more than the rounding in its residual, if any.
void find_unresolved_gaussians(const Regressions &regressions, Array<const double> parameters, const Completions &cases,
                               const Posteriors &posteriors, Array<int32_t> unresolved, Terms terms,
                               Array<double> inputs) {
  posteriors.for_each(cases, [&](Index c, Index completion, const Blanks &blanks) {
    if (cases.plan.regressions(c).size() == blanks.size())
      return;  // nothing is observed, so the posterior is the prior
    for (Index child : cases.plan.regressions(c)) {
      Regression regression(regressions, child, parameters, cases.states[completion]);
      fill_inputs(regression, cases, c, blanks, terms, inputs);
      double magnitude = 0;
      for (Index at = 0; at <= regression.parents.size(); at++)
        magnitude += fabs(regression.coefficient(at) * inputs[at]);
      double resolution = sqrt(regression.variance) + fabs(residual_of(regression, inputs));
      if (EPSILON * magnitude > MOST_ROUNDING * resolution) unresolved[c] = child;
    }
  });
}

}  // namespace

KERNEL(plan_elimination)
KERNEL(condition_gaussians)
KERNEL(add_gaussian_statistics)
KERNEL(gaussian_variances)
KERNEL(gaussian_loadings)
KERNEL(gaussian_deviations)
KERNEL(find_unresolved_gaussians)
