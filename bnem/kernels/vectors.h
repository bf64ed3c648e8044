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
