// Cases that hide nothing but the class of a mixture. Every array of parameters, statistics or probabilities has a lane
// for each class, so that one instruction serves several classes. See inference/mixed/mixture.py.
#include <math.h>

#include "boundary.h"
#include "vectors.h"

namespace {

constexpr Index CASES_AT_ONCE = 256;

struct Regressions {
  Array<const int64_t> child, parents_at, parents, parameters_at, statistics_at;

  Index size() const { return child.size(); }
  Array<const int64_t> parents_of(Index at) const { return parents.slice(parents_at[at], parents_at[at + 1]); }
};

struct Parameters {
  Array<const double> spare;
  Array<const double, 2> coefficients, curvatures, peaks;
};

struct Cases {
  Array<const int32_t, 2> rows;
  Array<const double, 2> values;
  Array<const double> log_jacobian;
};

// Some consecutive lanes of every row of a matrix.
template <int N, class Double> struct Lanes {
  Array<Double, 2> matrix;
  Index lane;

  VectorOf<N> operator[](Index row) const { return load<N>(matrix[row], lane); }
  void set(Index row, VectorOf<N> vector) const { store(matrix[row], lane, vector); }
  void add(Index row, VectorOf<N> vector) const { set(row, (*this)[row] + vector); }
};

// A regression's residual in one case, for each class. Its row of weights and intercept starts at `first`.
template <int N> VectorOf<N> residual(Lanes<N, const double> coefficients, Index first, Array<const int64_t> parents,
                                      Index child, const Cases &cases, Index c) {
  VectorOf<N> residual = cases.values[child, c] - coefficients[first + parents.size()];
  for (Index at = 0; at < parents.size(); at++) residual -= cases.values[parents[at], c] * coefficients[first + at];
  return residual;
}

// Sets `odds` to each case's density in each class, times the tables' cells, and scaled to peak at 1.
template <int N> void densities(Regressions regressions, Parameters model, Cases cases,
                                Array<const double, 2> table_logs, Array<const int32_t, 2> cells, Array<double, 2> odds,
                                Array<double> log_peaks) {
  Index lanes = odds.shape[1];
  for (Index start = 0; start < odds.size(); start += CASES_AT_ONCE) {
    Index end = min(start + CASES_AT_ONCE, odds.size());
    for (Index lane = 0; lane < lanes; lane += N) {
      Lanes<N, const double> tables{table_logs, lane}, coefficients{model.coefficients, lane};
      Lanes<N, const double> curvatures{model.curvatures, lane}, peaks{model.peaks, lane};
      Lanes<N, double> logs{odds, lane};
      for (Index c = start; c < end; c++) {
        VectorOf<N> total = load<N>(model.spare, lane);
        for (Index table = 0; table < cells.size(); table++) total += tables[cells[table, c]];
        logs.set(c, total);
      }
      for (Index at = 0; at < regressions.size(); at++) {
        Array<const int64_t> parents = regressions.parents_of(at);
        Index child = regressions.child[at], width = parents.size() + 2, parameters_at = regressions.parameters_at[at];
        for (Index c = start; c < end; c++) {
          Index first = parameters_at + cases.rows[at, c] * width, variance = first + width - 1;
          VectorOf<N> r = residual(coefficients, first, parents, child, cases, c);
          logs.add(c, peaks[variance] + curvatures[variance] * r * r);
        }
      }
    }
    for (Index c = start; c < end; c++) {
      VectorOf<N> highest = -INFINITY;
      for (Index lane = 0; lane < lanes; lane += N) {
        VectorOf<N> logs = load<N>(odds[c], lane);
        highest = logs > highest ? logs : highest;  // NaN, which an overflow leaves, counts as -inf
      }
      log_peaks[c] = lane_max(highest);
    }
    for (Index c = start; c < end; c++)
      for (Index lane = 0; lane < lanes; lane += N)
        store(odds[c], lane, exponential(load<N>(odds[c], lane) - log_peaks[c]));
  }
}

// Scales each case's odds to sum to its weight, and adds them to the tables' counts. `totals` are their sums before.
template <int N> void posteriors(Array<const int32_t, 2> cells, Array<const double> weights, Array<double, 2> odds,
                                 Array<double> totals, Array<double, 2> counts) {
  for (Index c = 0; c < odds.size(); c++) {
    VectorOf<N> sum = 0;
    for (Index lane = 0; lane < odds.shape[1]; lane += N) sum += load<N>(odds[c], lane);
    double total = totals[c] = lane_sum(sum), scale = total > 0 ? weights[c] / total : 0;
    for (Index lane = 0; lane < odds.shape[1]; lane += N) {
      VectorOf<N> weight = scale * load<N>(odds[c], lane);
      store(odds[c], lane, weight);
      for (Index table = 0; table < cells.size(); table++) Lanes<N, double>{counts, lane}.add(cells[table, c], weight);
    }
  }
}

// Adds each case's weighted z z' to the lower triangles of the statistics, with z = (parents, 1, residual).
template <int N> void statistics(Regressions regressions, Parameters model, Cases cases,
                                 Array<const double, 2> class_weights, Array<double, 2> all_statistics) {
  for (Index lane = 0; lane < class_weights.shape[1]; lane += N) {
    Lanes<N, const double> coefficients{model.coefficients, lane}, weights{class_weights, lane};
    Lanes<N, double> sums{all_statistics, lane};
    for (Index at = 0; at < regressions.size(); at++) {
      Array<const int64_t> parents = regressions.parents_of(at);
      Index child = regressions.child[at], one = parents.size(), width = one + 2;
      Index parameters_at = regressions.parameters_at[at], statistics_at = regressions.statistics_at[at];
      for (Index c = 0; c < class_weights.size(); c++) {
        Index row = cases.rows[at, c], products = statistics_at + row * (width * width + 1);
        Index by_one = products + one * width, by_residual = by_one + width;
        VectorOf<N> r = residual(coefficients, parameters_at + row * width, parents, child, cases, c);
        VectorOf<N> weight = weights[c], weighted_r = weight * r;
        for (Index left = 0; left < one; left++) {
          double value = cases.values[parents[left], c];
          VectorOf<N> weighted = weight * value;
          for (Index right = 0; right <= left; right++)
            sums.add(products + left * width + right, weighted * cases.values[parents[right], c]);
          sums.add(by_one + left, weighted);
          sums.add(by_residual + left, weighted_r * value);
        }
        sums.add(by_one + one, weight);
        sums.add(by_residual + one, weighted_r);
        sums.add(by_residual + one + 1, weighted_r * r);
      }
    }
  }
}

}  // namespace

KERNEL_NAMED(class_densities_4, densities<4>)
KERNEL_NAMED(class_densities_8, densities<8>)
KERNEL_NAMED(class_posteriors_4, posteriors<4>)
KERNEL_NAMED(class_posteriors_8, posteriors<8>)
KERNEL_NAMED(add_class_statistics_4, statistics<4>)
KERNEL_NAMED(add_class_statistics_8, statistics<8>)
