// A model's factor graph, and the pieces that a case cuts it into. See inference/compiled/graph.py and cutting.py.
#pragma once

#include "records.h"

// The codes of a cell that holds no state, as in data/cases.py.
constexpr int BLANK = -1, FIRST_SUBSET = -3;

constexpr int PACKED = 0;  // in place of a stride

struct Graph {
  Array<const int32_t> sizes, factor_at, scope_at, members, strides, touch_at, touched, touched_strides, mask_at,
      causes;
  double helpers_first;

  Index first_helper() const { return sizes.size() - causes.size(); }
  Index factor_count() const { return scope_at.size() - 1; }
  Array<const int32_t> scope(Index factor) const { return members.slice(scope_at[factor], scope_at[factor + 1]); }
  Array<const int32_t> factors_of(Index variable) const {
    return touched.slice(touch_at[variable], touch_at[variable + 1]);
  }
};

// The first part of a piece's record: its own length, the number of variables, the variables and the joins.
struct Shape {
  static constexpr int HEADER = 2;

  Array<const int32_t> variables, joins;

  explicit Shape(Array<const int32_t> record)
      : variables(record.slice(HEADER, HEADER + record[1])), joins(record.slice(HEADER + record[1], record[0])) {}
};
