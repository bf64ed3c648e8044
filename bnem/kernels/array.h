// Views of NumPy arrays. In the checked variant, an index out of bounds ends the process with a message.
#pragma once

#include <stdint.h>

using Index = int64_t;

constexpr double LOG_2_PI = 1.8378770664093454836;  // not every C library has M_PI

[[noreturn]] void out_of_bounds(Index index, Index size);

// Says that `index` must lie in [0, size).
inline void check_index([[maybe_unused]] Index index, [[maybe_unused]] Index size) {
#ifdef CHECKED
  if (index < 0 || index >= size) out_of_bounds(index, size);
#endif
}

// A C-contiguous array of two or more axes: `table[i, j]` is a cell, and `table[i]` has one axis fewer.
// It owns nothing, so it is passed by value. `Array<const T>` is for reading only.
template <class T, int Axes = 1> struct Array {
  T *data = nullptr;
  Index shape[Axes] = {};

  // The length of the first axis, like Python's `len`.
  Index size() const { return shape[0]; }

  Array<T, Axes - 1> operator[](Index i) const {
    check_index(i, shape[0]);
    Array<T, Axes - 1> row;
    Index cells = 1;
    for (int axis = 1; axis < Axes; axis++) cells *= row.shape[axis - 1] = shape[axis];
    row.data = data + i * cells;
    return row;
  }

  decltype(auto) operator[](Index i, Index j, auto... more) const { return (*this)[i][j, more...]; }

  Array<T> flat() const {
    Index cells = 1;
    for (Index length : shape) cells *= length;
    return {data, {cells}};
  }

  operator Array<const T, Axes>() const { return __builtin_bit_cast(Array<const T, Axes>, *this); }
};

// An array of one axis. As a kernel's argument it takes an array of any shape, as if that were flat.
template <class T> struct Array<T, 1> {
  T *data = nullptr;
  Index shape[1] = {};

  Index size() const { return shape[0]; }

  T &operator[](Index i) const {
    check_index(i, size());
    return data[i];
  }

  // Python's `array[start:end]`.
  Array slice(Index start, Index end) const {
    check_index(end, size() + 1);
    check_index(start, end + 1);
    return {data + start, {end - start}};
  }

  // Python's `array[start:]`.
  Array from(Index start) const { return slice(start, size()); }

  // The first cells, as a matrix.
  Array<T, 2> as_matrix(Index rows, Index columns) const { return {slice(0, rows * columns).data, {rows, columns}}; }

  void fill(T value) const {
    for (T &cell : *this) cell = value;
  }

  T *begin() const { return data; }
  T *end() const { return data + size(); }

  operator Array<const T>() const { return {data, {size()}}; }
};

template <class T> T min(T a, T b) { return b < a ? b : a; }
template <class T> T max(T a, T b) { return a < b ? b : a; }
