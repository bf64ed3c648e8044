// Vectors: several doubles, the *lanes*, that one instruction works on. A processor with narrower registers takes a
// vector in parts.
//
// `+ - * /` work lane by lane, and a number stands for itself in every lane. `vector[i]` is one lane. A comparison
// gives a mask, for `any` and for `mask ? chosen : otherwise`.
#pragma once

#include "array.h"

template <int Lanes> using VectorOf = double __attribute__((ext_vector_type(Lanes)));

constexpr int LANES = 8;  // as in __init__.py
using Vector = VectorOf<LANES>;

// The vector `array[at : at + Lanes]`. An array that holds whole vectors is simply an `Array<Vector>`.
template <int Lanes = LANES> VectorOf<Lanes> load(Array<const double> array, Index at) {
  VectorOf<Lanes> vector;
  __builtin_memcpy(&vector, array.slice(at, at + Lanes).data, Lanes * sizeof(double));
  return vector;
}

template <int Lanes> void store(Array<double> array, Index at, VectorOf<Lanes> vector) {
  __builtin_memcpy(array.slice(at, at + Lanes).data, &vector, Lanes * sizeof(double));
}

// Whether a comparison holds in any lane.
inline bool any(bool holds) { return holds; }
template <class Mask> bool any(Mask mask) { return __builtin_reduce_or(mask) != 0; }

// The sum of the lanes, taken in halves. Their number is a power of two.
template <int Lanes> double lane_sum(VectorOf<Lanes> vector) {
  if constexpr (Lanes == 2) return vector[0] + vector[1];
  else return lane_sum<Lanes / 2>(vector.lo + vector.hi);
}

// The largest lane, where none is NaN. Their number is a power of two.
template <int Lanes> double lane_max(VectorOf<Lanes> vector) {
  if constexpr (Lanes == 2) return max<double>(vector[0], vector[1]);
  else return lane_max<Lanes / 2>(vector.lo < vector.hi ? vector.hi : vector.lo);
}

// The natural logarithm of each lane, which must be finite, positive and not subnormal.
// With x = 2^e m, where m is within a factor of sqrt(2) of 1, log x = e log 2 + 2 artanh((m - 1) / (m + 1)).
inline Vector logarithm(Vector x) {
  using Bits = uint64_t __attribute__((ext_vector_type(LANES)));
  constexpr uint64_t ONE = __builtin_bit_cast(uint64_t, 1.0),
                     LEAST_M = __builtin_bit_cast(uint64_t, 0.7071067811865476);
  Bits bits = __builtin_bit_cast(Bits, x), biased_e = (bits + (ONE - LEAST_M)) >> 52;
  Vector m = __builtin_bit_cast(Vector, bits - (biased_e << 52) + ONE);
  Vector e = __builtin_bit_cast(Vector, biased_e | __builtin_bit_cast(uint64_t, 0x1p52)) - (0x1p52 + 1023);
  Vector s = (m - 1) / (m + 1), series = 0;
#pragma unroll
  for (int power = 19; power > 0; power -= 2) series = series * (s * s) + 1.0 / power;
  return e * 0.6931471805599453 + 2 * s * series;
}

constexpr double LEAST_LOG = -667;  // smaller odds, below 1e-290, count as 0. That keeps clear of underflow.

// exp(x) for x up to 0, as 2^k exp(r) with a short r. It is 0 below LEAST_LOG, and for NaN.
template <int N> VectorOf<N> exponential(VectorOf<N> x) {
  using Bits = uint64_t __attribute__((ext_vector_type(N)));
  constexpr double LOG2_E = 0x1.71547652b82fep0, LOG_2_HIGH = 0x1.62e42fefp-1, LOG_2_LOW = 0x1.473de6af278edp-34;
  constexpr double ROUNDER = 0x1.8p52;  // adding it leaves the nearest integer in the lowest bits
  constexpr double FACTORIALS[] = {6227020800, 479001600, 39916800, 3628800, 362880, 40320, 5040,
                                   720,        120,       24,       6,       2,      1,     1};
  VectorOf<N> shifted = x * LOG2_E + ROUNDER, k = shifted - ROUNDER, r = x - k * LOG_2_HIGH - k * LOG_2_LOW;
  VectorOf<N> series = 0;
  for (double factorial : FACTORIALS) series = series * r + 1 / factorial;
  Bits scaled = __builtin_bit_cast(Bits, series) + (__builtin_bit_cast(Bits, shifted) << 52);
  return x > LEAST_LOG ? __builtin_bit_cast(VectorOf<N>, scaled) : 0;
}
