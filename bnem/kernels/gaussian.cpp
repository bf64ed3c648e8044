// Conditioning Gaussian variables on the values that a case observes. inference/mixed/gaussian.py has the method.
//
// Most of its loops are short, so compile with: -fno-vectorize -fno-slp-vectorize -fno-unroll-loops
// The long ones ask for vectors, which checked indices rule out, so also compile with: -Wno-pass-failed
#include "gaussian.h"

#include <math.h>

#include "boundary.h"

namespace {

constexpr double EPSILON = 0x1p-52;
constexpr double LEAST_PRECISION = 1e-250;  // less counts as none, which keeps clear of underflow
constexpr double MOST_CANCELLATION = 1e4;   // how many times larger than a mean or a variance its terms may be
constexpr double MOST_ROUNDING = 0.1;       // in a residual, as a share of its standard deviation

// One row of one regression: child = intercept + weights · parents + noise. Its inputs are the parents, then the child.
struct Regression {
  Index child, row, variance_at;
  Array<const int32_t> parents;
  bool consecutive;
  Array<const double> weights;
  double intercept, variance;

  Regression(const Regressions &all, Index child, Array<const double> parameters, Array<const int16_t> states)
      : child(child), row(all.row(child, states)), parents(all.parents_of(child)), consecutive(all.consecutive[child]) {
    Index first = all.parameters_at[child] + row * (parents.size() + 2);
    weights = parameters.slice(first, first + parents.size());
    variance_at = first + parents.size() + 1;
    intercept = parameters[variance_at - 1], variance = parameters[variance_at];
  }

  Index variable(Index input) const { return input < parents.size() ? parents[input] : child; }
  double coefficient(Index input) const { return input < parents.size() ? -weights[input] : 1; }  // in the residual

  // Calls visit(input, its value) for each parent. Consecutive ones can be taken in vectors.
  void for_parents(Array<const double> values, auto visit) const {
    if (consecutive) {
      Array<const double> own = values.from(parents[0]);
#pragma clang loop vectorize(enable) interleave(disable)
      for (Index at = 0; at < parents.size(); at++) visit(at, own[at]);
    } else {
      for (Index at = 0; at < parents.size(); at++) visit(at, values[parents[at]]);
    }
  }

  double residual(Array<const double> values) const {
    double predicted = 0;
    for_parents(values, [&](Index at, double value) {
#pragma clang fp reassociate(on)
      predicted += weights[at] * value;
    });
    return values[child] - intercept - predicted;
  }
};

// The posterior of one completion's blanks. Each is a regression on the later blanks that it is linked to.
struct Blanks {
  Array<const int64_t> links_at;
  Array<const int32_t> links;       // the case's own, sorted for each blank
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
      if (gain < LEAST_PRECISION) {
        slot = next_in(row, slot);
        continue;
      }
      double total = precisions[slot] + gain, kept = precisions[slot] / total, taken = precision * coefficient / total;
      double intercept = means[slot];
      precisions[slot] = total;
      means[slot] = kept * intercept + taken * target;
      if (kept == 0) {  // the blank had no equation, and takes all of this one
        for_links(slot, [&](Index link, Index other) { weights[link] = -taken * row[other], row[other] = 0; });
        return 0;
      }
      for_links(slot, [&](Index link, Index other) {
        double own = row[other], weight = weights[link];
        row[other] = own + coefficient * weight;
        weights[link] = kept * weight - taken * own;
      });
      target -= coefficient * intercept;
      precision *= kept;
      slot = next_in(row, slot);
    }
    return precision * target * target;
  }

  // The first slot that `row` involves, among those that a blank is linked to.
  Index next_in(Array<const double> row, Index slot) const {
    for (int32_t other : links.slice(links_at[slot] - links_at[0], links_at[slot + 1] - links_at[0]))
      if (row[other] != 0) return other;
    return size();
  }

  // Solves x = inputs + weights x, in place.
  void solve(Array<double> x) const {
    for (Index slot = size() - 1; slot >= 0; slot--)
      for_links(slot, [&](Index link, Index other) { x[slot] += weights[link] * x[other]; });
  }

  // Whether the terms of some mean are far larger than both it and its noise, so that it has lost digits.
  bool means_cancel() const {
    bool cancel = false;
    for (Index slot = 0; slot < size(); slot++) {
      double terms = 0;
      for_links(slot, [&](Index link, Index other) { terms += fabs(weights[link] * means[other]); });
      terms /= MOST_CANCELLATION;
      cancel |= terms > fabs(means[slot]) && terms * terms * precisions[slot] > 1;
    }
    return cancel;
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
    blanks.for_links(slot, [&](Index link, Index other) { weight_on[other] = blanks.weights[link], with[other] = 0; });
    blanks.for_links(slot, [&](Index, Index other) {
      double weight = weight_on[other], sum = weight * variances[other];
      blanks.for_links(other, [&](Index link, Index third) {
        sum += weight_on[third] * of_links[link];
        with[third] += weight * of_links[link];
      });
      with[other] += sum;
    });
    double variance = 1 / blanks.precisions[slot], if_independent = 0;
    blanks.for_links(slot, [&](Index link, Index other) {
      of_links[link] = with[other];
      variance += weight_on[other] * with[other];
      if_independent += weight_on[other] * weight_on[other] * variances[other];
      weight_on[other] = 0;
    });
    variances[slot] = variance;
    return if_independent <= MOST_CANCELLATION * variance;
  }

  // Sets `matrix` to the covariance of the blanks of one regression, which are all linked.
  void gather(const Blanks &blanks, Array<const int32_t> slots, Array<double, 2> matrix) const {
    for (Index a = 0; a < slots.size(); a++) {
      matrix[a, a] = variances[slots[a]];
      if (slots.size() == 1) return;
      blanks.for_links(slots[a], [&](Index link, Index other) { with[other] = of_links[link]; });
      for (Index b = 0; b < slots.size(); b++)
        if (slots[b] > slots[a]) matrix[a, b] = matrix[b, a] = with[slots[b]];
    }
  }
};

// Cases that integrate out as many blanks. The values of those are 0.
struct Completions {
  Array<const double, 2> values;
  Array<const int64_t> first;
  Array<const int16_t, 2> states;
  PlanOf<Reading> plan;
};

// The `Blanks` of all the completions.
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

// Room for one completion, by variable.
struct Cells {
  Array<int32_t> slots;  // of the blanks alone
  Array<double> values;

  void number_blanks(const Completions &cases, Index c) const {
    for (Index slot = 0; slot < cases.plan.blanks.shape[1]; slot++) slots[cases.plan.blanks[c, slot]] = slot;
  }

  // The case's values, with the blanks at their means.
  Array<const double> filled(const Completions &cases, Index c, const Blanks &blanks) const {
    if (!blanks.size()) return cases.values[c];
    __builtin_memcpy(values.data, cases.values[c].data, values.size() * sizeof(double));
    for (Index slot = 0; slot < blanks.size(); slot++) values[cases.plan.blanks[c, slot]] = blanks.means[slot];
    return values;
  }
};

// Finds each completion's posterior, and the log-density of its observed values. `posteriors` and `row` start as zeros.
void condition_gaussians(Regressions regressions, Array<const double> parameters, Array<const double> logs,
                         Completions cases, Posteriors posteriors, Array<double> log_densities, Cells cells,
                         Array<double> row) {
  posteriors.for_each(cases, [&](Index c, Index completion, const Blanks &blanks) {
    // Solves for how far the blanks' means are from their `values`, and returns -2 log-density.
    auto condition = [&](Array<const double> values) {
      double deviance = cases.plan.observed(c) * LOG_2_PI;
      cases.plan.for_regressions(c, [&](Index child, Array<const int16_t> terms, bool) {
        Regression regression(regressions, child, parameters, cases.states[completion]);
        Index first = blanks.size();
        for (Index input : terms) {
          Index slot = cells.slots[regression.variable(input)];
          row[slot] = regression.coefficient(input);
          first = min(first, slot);
        }
        double square = blanks.absorb(row, first, -regression.residual(values), 1 / regression.variance);
        deviance += logs[regression.variance_at] + square;
      });
      blanks.solve(blanks.means);
      for (double precision : blanks.precisions) deviance += log(precision);
      return deviance;
    };
    cells.number_blanks(cases, c);
    double deviance = condition(cases.values[c]);
    log_densities[completion] = isfinite(deviance) ? -deviance / 2 : -INFINITY;
    if (!blanks.means_cancel()) return;

    // One step of iterative refinement.
    Array<const double> values = cells.filled(cases, c, blanks);
    blanks.means.fill(0), blanks.precisions.fill(0), blanks.weights.fill(0);
    condition(values);
    for (Index slot = 0; slot < blanks.size(); slot++) blanks.means[slot] += values[cases.plan.blanks[c, slot]];
  });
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

// One row's sufficient statistics: the lower triangle of E[z z'], with z = (parents, 1, residual), and then the size of
// the terms that cancel in the residual's variance.
struct Statistics {
  Array<double, 2> products;
  double &rounding;

  static Statistics of(const Regressions &regressions, Index child, Index row, Array<double> all) {
    Index width = regressions.parents_of(child).size() + 2, size = width * width + 1;
    Array<double> own = all.from(regressions.statistics_at[child] + row * size);
    return {own.as_matrix(width, width), own[size - 1]};
  }
};

// Adds a regression's E[z z'] with the blanks at their means. If it is `hosted`, only the residual's row.
void add_at_means(const Regression &regression, bool hosted, Array<const double> values, double weight, Statistics sums,
                  Array<double> z) {
  Index one = regression.parents.size();
  Array<double> by_one = sums.products[one], by_residual = sums.products[one + 1];
  double residual = regression.residual(values), weighted = weight * residual;
  regression.for_parents(values, [&](Index at, double value) { by_residual[at] += weighted * value; });
  by_residual[one] += weighted;
  by_residual[one + 1] += weighted * residual;
  if (hosted) return;
  regression.for_parents(values, [&](Index at, double value) { z[at] = value; });
  for (Index left = 0; left < one; left++) {
    double value = weight * z[left];
#pragma clang loop vectorize(enable) interleave(disable)
    for (Index right = 0; right <= left; right++) sums.products[left, right] += value * z[right];
    by_one[left] += value;
  }
  by_one[one] += weight;
}

// Adds what the covariance of its blank inputs, the `terms`, adds to that.
void add_uncertainty(const Regression &regression, bool hosted, Array<const int16_t> terms,
                     Array<const double, 2> covariance, double weight, Statistics sums, Array<double> coefficients) {
  Index one = regression.parents.size();
  for (Index a = 0; a < terms.size(); a++) coefficients[a] = regression.coefficient(terms[a]);
  double variance = 0, if_independent = 0;
  for (Index a = 0; a < terms.size(); a++) {
    double with_residual = 0;
    for (Index b = 0; b < terms.size(); b++) with_residual += covariance[a, b] * coefficients[b];
    variance += coefficients[a] * with_residual;
    if_independent += coefficients[a] * coefficients[a] * covariance[a, a];
    if (terms[a] == one) break;  // the child
    sums.products[one + 1, terms[a]] += weight * with_residual;
    if (hosted) continue;
    for (Index b = 0; b <= a; b++) sums.products[terms[a], terms[b]] += weight * covariance[a, b];
  }
  sums.products[one + 1, one + 1] += weight * variance;
  sums.rounding += weight * if_independent;
}

// Adds each completion's weighted statistics, but for those that `share_gaussian_statistics` takes from a host.
// `slots` and `matrix` have room for one regression's blanks and their covariance, which the next often shares.
void add_gaussian_statistics(Regressions regressions, Array<const double> parameters, Completions cases,
                             Posteriors posteriors, Correction correction, Array<const double> weights,
                             Array<double> all_statistics, Cells cells, Covariances covariances, Array<double> scratch,
                             Array<int32_t> slots, Array<double> matrix) {
  posteriors.for_each(cases, [&](Index c, Index completion, const Blanks &blanks) {
    double weight = weights[completion];
    if (weight == 0) return;
    for (Index slot = blanks.size() - 1; slot >= 0; slot--) covariances.extend(blanks, slot);
    correction.apply(completion, blanks, covariances);
    cells.number_blanks(cases, c);
    Array<const double> values = cells.filled(cases, c, blanks);
    Array<double, 2> covariance;
    cases.plan.for_regressions(c, [&](Index child, Array<const int16_t> terms, bool hosted) {
      Regression regression(regressions, child, parameters, cases.states[completion]);
      Statistics sums = Statistics::of(regressions, child, regression.row, all_statistics);
      add_at_means(regression, hosted, values, weight, sums, scratch);
      if (!terms.size()) return;
      bool same = terms.size() == covariance.size();
      for (Index a = 0; a < terms.size(); a++) {
        int32_t slot = cells.slots[regression.variable(terms[a])];
        same &= slots[a] == slot;
        slots[a] = slot;
      }
      covariance = matrix.as_matrix(terms.size(), terms.size());
      if (!same) covariances.gather(blanks, slots.slice(0, terms.size()), covariance);
      add_uncertainty(regression, hosted, terms, covariance, weight, sums, scratch);
    });
  });
}

// Adds to each regression the products of (parents, 1) that its host has gathered.
void share_gaussian_statistics(Regressions regressions, Array<double> all_statistics, Array<int32_t> input_of) {
  for (Index child = regressions.size() - 1; child >= 0; child--) {
    Index host = regressions.hosts[child];
    if (host == NONE) continue;
    Array<const int32_t> parents = regressions.parents_of(child), of_host = regressions.parents_of(host);
    for (Index input = 0; input < of_host.size(); input++) input_of[of_host[input]] = input;
    auto in_host = [&](Index input) -> Index {
      return input < parents.size() ? input_of[parents[input]] : of_host.size();
    };
    for (Index row = 0; row < regressions.rows[child]; row++) {
      Array<double, 2> own = Statistics::of(regressions, child, row, all_statistics).products;
      Array<double, 2> gathered = Statistics::of(regressions, host, row, all_statistics).products;
      for (Index left = 0; left <= parents.size(); left++)
        for (Index right = 0; right <= left; right++)
          own[left, right] += gathered[max(in_host(left), in_host(right)), min(in_host(left), in_host(right))];
    }
  }
}

// Sets each blank's variance. One whose terms cancel is found from its loadings, as a sum of squares.
void gaussian_variances(Completions cases, Posteriors posteriors, Array<double, 2> variances, Covariances covariances,
                        Array<double> loadings) {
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
void gaussian_loadings(Completions cases, Posteriors posteriors, Array<double, 3> sums) {
  posteriors.for_each(cases, [&](Index, Index completion, const Blanks &blanks) {
    for (Index sum = 0; sum < sums.shape[1]; sum++) blanks.to_loadings(sums[completion][sum]);
  });
}

// Turns standardised noises into the blanks' deviations from their means. They are [completion, any, slot].
void gaussian_deviations(Completions cases, Posteriors posteriors, Array<double, 3> noises) {
  posteriors.for_each(cases, [&](Index, Index completion, const Blanks &blanks) {
    for (Index at = 0; at < noises.shape[1]; at++) {
      Array<double> x = noises[completion][at];
      for (Index slot = 0; slot < blanks.size(); slot++) x[slot] /= sqrt(blanks.precisions[slot]);
      blanks.solve(x);
    }
  });
}

// Sets `unresolved[case]` to a variable whose standard deviation is no more than the rounding in its residual, if any.
void find_unresolved_gaussians(Regressions regressions, Array<const double> parameters, Completions cases,
                               Posteriors posteriors, Array<int32_t> unresolved, Cells cells) {
  posteriors.for_each(cases, [&](Index c, Index completion, const Blanks &blanks) {
    if (!cases.plan.observed(c)) return;  // the posterior is the prior, which involves no residual
    Array<const double> values = cells.filled(cases, c, blanks);
    cases.plan.for_regressions(c, [&](Index child, Array<const int16_t>, bool) {
      Regression regression(regressions, child, parameters, cases.states[completion]);
      double magnitude = fabs(values[child]), deviation = sqrt(regression.variance);
      regression.for_parents(values, [&](Index at, double value) {
#pragma clang fp reassociate(on)
        magnitude += fabs(regression.weights[at] * value);
      });
      double least = EPSILON * magnitude / MOST_ROUNDING;
      if (deviation < least && deviation + fabs(regression.residual(values)) < least) unresolved[c] = child;
    });
  });
}

}  // namespace

KERNEL(condition_gaussians)
KERNEL(add_gaussian_statistics)
KERNEL(share_gaussian_statistics)
KERNEL(gaussian_variances)
KERNEL(gaussian_loadings)
KERNEL(gaussian_deviations)
KERNEL(find_unresolved_gaussians)
