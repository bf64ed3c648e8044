// Gaussian variables and the plan of their elimination. inference/mixed/gaussian.py describes each array.
#pragma once

#include "array.h"

namespace {

constexpr int32_t NONE = -1;

// Regression i is that of continuous variable i. It has a row for each joint state of its discrete parents.
struct Regressions {
  Array<const int64_t> parents_at;
  Array<const int32_t> parents;
  Array<const int64_t> given_at, given, strides, rows, parameters_at, statistics_at, hosts;
  Array<const bool> consecutive;

  Index size() const { return parameters_at.size(); }

  Array<const int32_t> parents_of(Index child) const { return parents.slice(parents_at[child], parents_at[child + 1]); }

  Index row(Index child, Array<const int16_t> states) const {
    Index row = 0;
    for (Index at = given_at[child]; at < given_at[child + 1]; at++) row += strides[at] * states[given[at]];
    return row;
  }
};

// What conditioning will touch in each case, whatever the parameters.
template <template <class> class Access> struct PlanOf {
  Array<Access<int32_t>, 2> blanks;
  Array<Access<int64_t>> order_at;
  Array<Access<int32_t>> order;
  Array<Access<bool>> hosted;
  Array<Access<int64_t>> terms_at;
  Array<Access<int16_t>> terms;
  Array<Access<int64_t>> links_at;
  Array<Access<int32_t>> links;

  // Calls visit(child, its inputs that are blank, whether its host is there) for each regression of a case.
  void for_regressions(Index c, auto visit) const {
    for (Index entry = order_at[c], at = terms_at[c]; entry < order_at[c + 1]; entry++, at += 1 + terms[at])
      visit(order[entry], terms.slice(at + 1, at + 1 + terms[at]), hosted[entry]);
  }

  Index observed(Index c) const { return order_at[c + 1] - order_at[c] - blanks.shape[1]; }
};
template <class T> using Reading = const T;
template <class T> using Writing = T;

}  // namespace
