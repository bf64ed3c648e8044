// Integer records of varying length: packing them, and finding the distinct ones.
#include "records.h"

#include "boundary.h"

namespace {

// Copies the records so that they lie end to end.
void pack_records(Records records, Array<int32_t> packed) {
  Index end = 0;
  for (Index record = 0; record < records.size(); record++)
    for (int32_t value : records[record]) packed[end++] = value;
}

uint32_t hash(Array<const int32_t> record) {
  uint64_t mixed = 0;
  for (int32_t value : record) mixed = (mixed + value) * HASH_MULTIPLIER;
  return (mixed ^ (mixed >> 29)) * HASH_MULTIPLIER >> 32;  // a product's high bits are its best
}

bool equal(Array<const int32_t> a, Array<const int32_t> b) {
  return a.size() == b.size() && __builtin_memcmp(a.data, b.data, a.size() * sizeof(int32_t)) == 0;
}

// Looks each record up in a hash table, adding it if it is new. Returns how many were new.
// A slot holds 1 + the number of a distinct record, or 0 if it is empty. A taken slot sends a record to the next.
Index distinct_records(Records records, Array<uint32_t> hashes, Array<int32_t> slots, Array<int32_t> first,
                       Array<int32_t> which) {
  Index count = 0, last_slot = slots.size() - 1;
  for (Index record = 0; record < records.size(); record++) {
    uint32_t hashed = hash(records[record]);
    auto is_same = [&](Index known) {
      return hashes[known] == hashed && equal(records[record], records[first[known]]);
    };
    Index slot = hashed & last_slot;
    while (slots[slot] && !is_same(slots[slot] - 1)) slot = (slot + 1) & last_slot;
    if (!slots[slot]) {
      hashes[count] = hashed;
      first[count] = record;
      slots[slot] = ++count;
    }
    which[record] = slots[slot] - 1;
  }
  return count;
}

}  // namespace

KERNEL(pack_records)
KERNEL(distinct_records)
