// The search for edges: the log-likelihoods of a variable's parent sets, in cases that have no blanks.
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

// Gaussian variables. A row's *products* are the weighted sums of z zᵀ over its cases, in the lower triangle, where
// z = (1, the child, the continuous parents).

// A regression, and the row of it that each case falls in.
struct Regression {
  Array<const int32_t> rows;     // [case]
  Array<const double> weights;   // [case]
  Array<const double> measured;  // [case]: its weight if it observes the child, or else 0
  Array<const double, 2> z;      // [case, column]
  double least_variance;
};

// What the rows of a regression add up to.
struct Sums {
  Array<double, 3> products;  // [row, z, z]
  Array<double> measured;     // [row]

  void clear() const { products.flat().fill(0), measured.fill(0); }

  void add(const Regression &regression, Index i, Index row) const {
    Array<const double> z = regression.z[i];
    Array<double, 2> own = products[row];
    measured[row] += regression.measured[i];
    for (Index a = 0; a < z.size(); a++) {
      double weighted = regression.weights[i] * z[a];
      for (Index b = 0; b <= a; b++) own[a, b] += weighted * z[b];
    }
  }
};

struct Room {
  Array<double> products, measured;  // for the sums with one more parent
  Array<double> centred, pooled;     // for square matrices
  Array<double> slopes;              // [column of z but the first]

  Sums sums(Index rows, Index columns) const {
    Sums sums{{products.slice(0, rows * columns * columns).data, {rows, columns, columns}}, measured.slice(0, rows)};
    sums.clear();
    return sums;
  }
};

// The products about their means, of the child and the parents.
void centre(Array<const double, 2> products, Array<double, 2> centred) {
  for (Index a = 0; a < centred.size(); a++)
    for (Index b = 0; b <= a; b++)
      centred[a, b] = products[a + 1, b + 1] - products[a + 1, 0] * products[b + 1, 0] / products[0, 0];
}

// The sum of squares that least squares leaves, or NaN if the parents are collinear. It uses up the centred products.
// The residual is slopes · (the child, the parents), so the first of the `slopes` is 1.
double least_squares(Array<double, 2> centred, double cases, Array<double> slopes) {
  constexpr double COLLINEAR = 1e-8;  // the variance that a parent must have beside the others, in standard units
  for (Index last = centred.size() - 1; last > 0; last--) {
    if (!(centred[last, last] > COLLINEAR * cases)) return NAN;
    for (Index a = 0; a < last; a++)
      for (Index b = 0; b <= a; b++) centred[a, b] -= centred[last, a] * centred[last, b] / centred[last, last];
  }
  slopes[0] = 1;
  for (Index a = 1; a < centred.size(); a++) {
    slopes[a] = 0;
    for (Index b = 0; b < a; b++) slopes[a] -= centred[a, b] * slopes[b] / centred[a, a];
  }
  return centred[0, 0];
}

// The greatest log-likelihood of residuals with this sum of squares.
double normal_log_likelihood(double squares, double cases, double least_variance) {
  double variance = max(squares / cases, least_variance);
  return -(cases * (LOG_2_PI + log(variance)) + squares / variance) / 2;
}

// What `fit_rows` finds. The first four are log-likelihoods, by what the rows share, or NaN if there is no fit.
enum Finding { SHARING_BOTH, SHARING_WEIGHTS, SHARING_VARIANCE, SHARING_NOTHING, ROWS_MEASURED, FEWEST_MEASURED };

// Rows in which no case observes the child are left out. Shared slopes are those that suit a shared variance.
void fit_rows(Sums sums, double least_variance, Room room, Array<double> found) {
  constexpr double ROUNDING = 1e-6;  // of a weight that is found by subtraction
  Index size = sums.products.shape[1] - 1;
  Array<double, 2> centred = room.centred.as_matrix(size, size), pooled = room.pooled.as_matrix(size, size);
  pooled.flat().fill(0), found.fill(0);
  found[FEWEST_MEASURED] = INFINITY;
  double cases = 0, own_squares = 0;
  auto for_each_row = [&](auto visit) {
    for (Index row = 0; row < sums.measured.size(); row++)
      if (sums.measured[row] > ROUNDING) centre(sums.products[row], centred), visit(row, sums.products[row, 0, 0]);
  };
  for_each_row([&](Index row, double own_cases) {
    for (Index a = 0; a < size; a++)
      for (Index b = 0; b <= a; b++) pooled[a, b] += centred[a, b];
    double squares = least_squares(centred, own_cases, room.slopes);
    cases += own_cases, own_squares += squares;
    found[SHARING_NOTHING] += normal_log_likelihood(squares, own_cases, least_variance);
    found[ROWS_MEASURED]++, found[FEWEST_MEASURED] = min(found[FEWEST_MEASURED], sums.measured[row]);
  });
  found[SHARING_VARIANCE] = normal_log_likelihood(own_squares, cases, least_variance);
  found[SHARING_BOTH] = normal_log_likelihood(least_squares(pooled, cases, room.slopes), cases, least_variance);
  if (isnan(found[SHARING_BOTH])) {
    found[SHARING_WEIGHTS] = NAN;
    return;
  }
  for_each_row([&](Index, double own_cases) {
    double squares = 0;
    for (Index a = 0; a < size; a++)
      for (Index b = 0; b <= a; b++) squares += (a == b ? 1 : 2) * room.slopes[a] * room.slopes[b] * centred[a, b];
    found[SHARING_WEIGHTS] += normal_log_likelihood(squares, own_cases, least_variance);
  });
}

// Fits a regression. Its sums are left in `sums`, and its shared slopes in the room.
void gaussian_fit(Regression regression, Sums sums, Room room, Array<double> found) {
  sums.clear();
  for (Index i = 0; i < regression.rows.size(); i++)
    if (regression.weights[i] > 0) sums.add(regression, i, regression.rows[i]);
  fit_rows(sums, regression.least_variance, room, found);
}

// The same with each of some discrete variables as one more parent. State 0 has whatever the others leave.
void gaussian_fits_by_state(Regression regression, Sums sums, SparseStates sparse, Array<const int64_t> extras,
                            Room room, Array<double, 2> found) {
  Index rows = sums.measured.size(), columns = regression.z.shape[1];
  for (Index at = 0; at < extras.size(); at++) {
    Index parent = extras[at];
    Sums split = room.sums(sparse.sizes[parent] * rows, columns);
    for (Index entry = sparse.at[parent], end = sparse.at[parent + 1]; entry < end; entry++)
      split.add(regression, sparse.cases[entry], sparse.states[entry] * rows + regression.rows[sparse.cases[entry]]);
    auto subtract = [](Array<const double> whole, Array<double> parts) {
      for (Index cell = 0; cell < whole.size(); cell++) {
        parts[cell] = whole[cell];
        for (Index other = cell + whole.size(); other < parts.size(); other += whole.size())
          parts[cell] -= parts[other];
      }
    };
    subtract(sums.products.flat(), split.products.flat()), subtract(sums.measured, split.measured);
    fit_rows(split, regression.least_variance, room, found[at]);
  }
}

// The same with each of some columns of `values`, which is [case, column], as one more parent.
// `crossed` is [row, one more than the columns of z, column], at 0 on entry.
void gaussian_fits_by_value(Regression regression, Sums sums, Array<const double, 2> values,
                            Array<const int64_t> extras, Array<double, 3> crossed, Room room, Array<double, 2> found) {
  Index rows = sums.measured.size(), last = regression.z.shape[1];
  for (Index i = 0; i < values.size(); i++) {
    Array<const double> x = values[i];
    for (Index a = 0; a < last; a++) {
      double weighted = regression.weights[i] * regression.z[i, a];
      Array<double> own = crossed[regression.rows[i], a];
      for (Index column = 0; column < x.size(); column++) own[column] += weighted * x[column];
    }
    double weight = regression.weights[i];
    Array<double> squares = crossed[regression.rows[i], last];
    for (Index column = 0; column < x.size(); column++) squares[column] += weight * x[column] * x[column];
  }
  Sums wider = room.sums(rows, last + 1);
  for (Index row = 0; row < rows; row++) {
    wider.measured[row] = sums.measured[row];
    for (Index a = 0; a < last; a++)
      for (Index b = 0; b <= a; b++) wider.products[row, a, b] = sums.products[row, a, b];
  }
  for (Index at = 0; at < extras.size(); at++) {
    for (Index row = 0; row < rows; row++)
      for (Index b = 0; b <= last; b++) wider.products[row, last, b] = crossed[row, b, extras[at]];
    fit_rows(wider, regression.least_variance, room, found[at]);
  }
}

// Logistic variables.

// The inputs of each case that need not be 0: the constant, and one for each parent. Both are [case, input].
struct SparseDesign {
  Array<const int32_t, 2> columns;  // rising
  Array<const double, 2> values;
};

// Sums over the cases, at 0 on entry. A predictor is that of a state but the first.
struct Derivatives {
  Array<double, 2> gradient;     // [column, predictor]
  Array<double, 3> information;  // [column, column, predictor × predictor], in the lower triangle of the columns
};

// Returns the log-likelihood under `coefficients`, which are [column, predictor], and adds up its derivatives.
// Writes the `probabilities`, as [case, predictor]. `curvature` is room for [predictor × predictor].
double logistic_derivatives(SparseDesign design, Array<const int16_t> states, Array<const double> weights,
                            Array<const double, 2> coefficients, Derivatives sums, Array<double, 2> probabilities,
                            Array<double> curvature) {
  Index predictors = coefficients.shape[1];
  double log_likelihood = 0;
  for (Index i = 0; i < states.size(); i++) {
    Array<const int32_t> columns = design.columns[i];
    Array<const double> x = design.values[i];
    Array<double> p = probabilities[i];
    double peak = 0, weight = weights[i];
    for (Index s = 0; s < predictors; s++) {
      double logit = 0;
      for (Index a = 0; a < x.size(); a++) logit += x[a] * coefficients[columns[a], s];
      peak = max(peak, p[s] = logit);
    }
    double own = states[i] ? p[states[i] - 1] : 0, total = peak > 0 ? exp(-peak) : 1;
    for (double &cell : p) total += cell = cell < peak ? exp(cell - peak) : 1;
    log_likelihood += weight * (own - peak - log(total));
    for (double &cell : p) cell /= total;

    for (Index s = 0; s < predictors; s++)
      for (Index t = 0; t < predictors; t++) curvature[s * predictors + t] = weight * p[s] * ((s == t) - p[t]);
    for (Index a = 0; a < x.size(); a++) {
      if (x[a] == 0) continue;
      for (Index s = 0; s < predictors; s++)
        sums.gradient[columns[a], s] += weight * x[a] * ((states[i] == s + 1) - p[s]);
      for (Index b = 0; b <= a; b++) {
        double product = x[a] * x[b];
        if (product == 0) continue;
        Array<double> block = sums.information[columns[a], columns[b]];
        for (Index cell = 0; cell < block.size(); cell++) block[cell] += product * curvature[cell];
      }
    }
  }
  return log_likelihood;
}

}  // namespace

KERNEL(joint_states)
KERNEL(table_log_likelihoods)
KERNEL(gaussian_fit)
KERNEL(gaussian_fits_by_state)
KERNEL(gaussian_fits_by_value)
KERNEL(logistic_derivatives)
