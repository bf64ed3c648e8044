// A list of integer records of varying length. See inference/compiled/records.py.
#pragma once

#include "array.h"

constexpr uint64_t HASH_MULTIPLIER = 0x2545F4914F6CDD1D;  // that of the generator xorshift64*: odd and well mixed

struct Records {
  Array<const int32_t> data;
  Array<const int64_t> starts, ends;

  Index size() const { return starts.size(); }
  Array<const int32_t> operator[](Index record) const { return data.slice(starts[record], ends[record]); }
};
