// Cases with blanks under a mixture of normal distributions, with a lane for each class. A case's density in a class is
// peak * exp(-z' Q z / 2), where z is its values and then 1. inference/mixed/dense.py describes each array.
//
// Its loops are short, so compile with: -fno-vectorize -fno-unroll-loops
#include <math.h>

#include "boundary.h"
#include "vectors.h"

namespace {

constexpr Index PIVOTS_IN_ONE_LOG = 8;  // their product stays in range

// One class is a plain number. These make it act as a vector of one lane.
double total_of(double one) { return one; }
double total_of(Vector lanes) { return lane_sum(lanes); }
double greatest(double one) { return one; }
double greatest(Vector lanes) { return lane_max(lanes); }
double lane(double one, Index) { return one; }
double lane(Vector lanes, Index at) { return lanes[at]; }
using ::exponential, ::logarithm;
double logarithm(double one) { return log(one); }
double exponential(double one) { return exp(one); }

// The sum of term(0) to term(count - 1), in several parts so that no addition waits for the one before.
template <class T> T sum_of(Index count, auto term) {
  T even = 0, odd = 0;
  for (Index at = 1; at < count; at += 2) even += term(at - 1), odd += term(at);
  return count % 2 ? even + odd + term(count - 1) : even + odd;
}

template <class T> struct Normals {
  Array<const T> quadratic;  // Q
  Array<const T> log_peak;   // one entry
};

// What one case says, and room to work it out.
template <class T> struct Case {
  Array<int32_t> all_blanks, all_terms;  // positions in z. A *term* is observed and not 0.
  Array<double> z;                       // [term]
  Array<T> means;                        // [blank]
  Array<T> matrices;                     // room for two as large as Q
};

template <class T> struct Posterior : Case<T> {
  using Case<T>::z, Case<T>::means;
  Array<const int32_t> blanks, terms;
  Array<T, 2> lower;    // L, with 1 / D on its diagonal, where L D L' is the blanks' part of Q
  Array<T, 2> inverse;  // of that part, once it is asked for. Until then it is scratch.
  T classes;
  double log_density;

  Posterior(const Normals<T> &normals, Array<const double> values, const Case<T> &room) : Case<T>(room) {
    list(values);
    Index size = blanks.size() + 1;
    lower = room.matrices.as_matrix(size, size), inverse = room.matrices.from(size * size).as_matrix(size, size);
    Array<const T, 2> quadratic = normals.quadratic.as_matrix(values.size() + 1, values.size() + 1);
    T deviance = (values.size() - blanks.size()) * LOG_2_PI;
    for (Index a = 0; a < terms.size(); a++) {
      Array<const T> row = quadratic[terms[a]];
      T earlier = sum_of<T>(a, [&](Index b) { return row[terms[b]] * z[b]; });
      deviance += (2 * earlier + row[terms[a]] * z[a]) * z[a];
    }
    deviance += integrate_blanks(quadratic);
    T logs = normals.log_peak[0] - deviance / 2;
    double peak = greatest(logs);
    classes = exponential(logs - peak);
    log_density = peak + log(total_of(classes));
    classes /= total_of(classes);
  }

  void list(Array<const double> values) {
    Index blank = 0, term = 0;
    for (Index at = 0; at < values.size(); at++) {
      this->all_blanks[blank] = this->all_terms[term] = at;
      z[term] = values[at];
      blank += isnan(values[at]);
      term += fabs(values[at]) > 0;
    }
    this->all_terms[term] = values.size(), z[term] = 1;
    blanks = this->all_blanks.slice(0, blank), terms = this->all_terms.slice(0, term + 1);
  }

  // Sets `lower` and `means`, and returns what integrating adds to the deviance.
  T integrate_blanks(Array<const T, 2> quadratic) {
    T deviance = 0, pivots = 1;
    Array<T> scaled = inverse[0];  // a row of L D
    for (Index a = 0; a < blanks.size(); a++) {
      Array<const T> row = quadratic[blanks[a]];
      Array<T> own = lower[a];
      T pull = -sum_of<T>(terms.size(), [&](Index b) { return row[terms[b]] * z[b]; }), pivot = row[blanks[a]];
      for (Index b = 0; b < a; b++) {
        T sum = row[blanks[b]] - sum_of<T>(b, [&](Index c) { return scaled[c] * lower[b, c]; });
        scaled[b] = sum, own[b] = sum * lower[b, b];
        pivot -= sum * own[b];
        pull -= sum * means[b];
      }
      own[a] = 1 / pivot, means[a] = pull * own[a];
      deviance -= pull * means[a];
      pivots *= pivot;
      if ((a + 1) % PIVOTS_IN_ONE_LOG == 0 || a + 1 == blanks.size()) deviance += logarithm(pivots), pivots = 1;
    }
    solve_upper(means);
    return deviance;
  }

  // Solves L' x = x, in place.
  void solve_upper(Array<T> x) const {
    for (Index a = blanks.size() - 1; a > 0; a--)
      for (Index b = 0; b < a; b++) x[b] -= lower[a, b] * x[a];
  }

  // Sets `inverse` to the blanks' covariance.
  void find_covariance() const {
    Index size = blanks.size();
    for (Index a = size - 1; a >= 0; a--) {
      Array<T> column = inverse[size];  // of L, below the diagonal
      for (Index c = a + 1; c < size; c++) column[c - a - 1] = lower[c, a];
      T variance = lower[a, a];
      for (Index b = a + 1; b < size; b++) {
        Array<T> row = inverse[b].from(a + 1);
        inverse[a, b] = inverse[b, a] = -sum_of<T>(size - a - 1, [&](Index c) { return column[c] * row[c]; });
        variance -= lower[b, a] * inverse[a, b];
      }
      inverse[a, a] = variance;
    }
  }
};

// Fills each case's log-density, and adds its weighted E[z z'] to `products`. Each pair of positions is added on one
// side of the diagonal or the other.
template <class T> void expect(Normals<T> normals, Array<const double, 2> values, Case<T> room,
                               Array<const double> weights, Array<double> logs, Array<T> all_products) {
  Array<T, 2> products = all_products.as_matrix(values.shape[1] + 1, values.shape[1] + 1);
  for (Index c = 0; c < values.size(); c++) {
    Posterior<T> own(normals, values[c], room);
    own.find_covariance();
    logs[c] = own.log_density;
    T weight = weights[c] * own.classes;
    for (Index a = 0; a < own.terms.size(); a++) {
      Array<T> row = products[own.terms[a]];
      T weighted = weight * own.z[a];
      for (Index b = 0; b <= a; b++) row[own.terms[b]] += weighted * own.z[b];
    }
    for (Index a = 0; a < own.blanks.size(); a++) {
      Array<T> row = products[own.blanks[a]];
      T weighted = weight * own.means[a];
      for (Index b = 0; b < own.terms.size(); b++) row[own.terms[b]] += weighted * own.z[b];
      for (Index b = 0; b <= a; b++) row[own.blanks[b]] += weighted * own.means[b] + weight * own.inverse[a, b];
    }
  }
}

// Adds the posterior mean of each blank, and of its square. Both are [variable, case].
template <class T> void add_moments(Normals<T> normals, Array<const double, 2> values, Case<T> room,
                                    Array<double, 2> means, Array<double, 2> squares) {
  for (Index c = 0; c < values.size(); c++) {
    Posterior<T> own(normals, values[c], room);
    own.find_covariance();
    for (Index a = 0; a < own.blanks.size(); a++) {
      means[own.blanks[a], c] += total_of(own.classes * own.means[a]);
      squares[own.blanks[a], c] += total_of(own.classes * (own.inverse[a, a] + own.means[a] * own.means[a]));
    }
  }
}

// Draws each case's class by its uniform number, and then its blanks, in place, by their standard normal `noises`.
template <class T> void draw(Normals<T> normals, Array<double, 2> values, Case<T> room, Array<const double> uniforms,
                             Array<const double, 2> noises, Array<int64_t> classes) {
  for (Index c = 0; c < values.size(); c++) {
    Posterior<T> own(normals, values[c], room);
    Index &chosen = classes[c];
    double passed = 0;
    for (Index at = 0; at < Index(sizeof(T) / sizeof(double)); passed += lane(own.classes, at++))
      if (passed <= uniforms[c] && lane(own.classes, at) > 0) chosen = at;
    Array<T> deviations = own.inverse[0];
    for (Index a = 0; a < own.blanks.size(); a++)
      deviations[a] = noises[c, own.blanks[a]] * sqrt(lane(own.lower[a, a], chosen));
    own.solve_upper(deviations);
    for (Index a = 0; a < own.blanks.size(); a++) values[c, own.blanks[a]] = lane(own.means[a] + deviations[a], chosen);
  }
}

}  // namespace

KERNEL_NAMED(expect_normals_1, expect<double>)
KERNEL_NAMED(expect_normals_8, expect<Vector>)
KERNEL_NAMED(add_normal_moments_1, add_moments<double>)
KERNEL_NAMED(add_normal_moments_8, add_moments<Vector>)
KERNEL_NAMED(draw_normals_1, draw<double>)
KERNEL_NAMED(draw_normals_8, draw<Vector>)
