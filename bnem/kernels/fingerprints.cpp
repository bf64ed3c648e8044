// The hashes by which a fitted model recognises its data. See data/dataset.py.
//
// Model files keep the results, so these formulas must never change. All of them work modulo 2^64.
#include "boundary.h"

namespace {

constexpr uint64_t BASE = 0x9E3779B97F4A7C15;                                // as in dataset.py
constexpr uint64_t CELL_MULTIPLIER = 0x2545F4914F6CDD1D;                     // odd, so no bit is lost
constexpr uint64_t SCRAMBLERS[] = {0xBF58476D1CE4E5B9, 0x94D049BB133111EB};  // the multipliers of SplitMix64

// A product carries bits only upwards, so the high ones are also folded down.
uint64_t folded(uint64_t bits, int shift = 31) { return bits ^ bits >> shift; }

// [case]: a polynomial over the bits of its weight, its codes and its continuous values, the last with the power 0.
template <class Code> void hash_cases(Array<const uint64_t> weights, Array<const Code, 2> codes,
                                      Array<const uint64_t, 2> continuous, Array<uint64_t> hashes) {
  constexpr Index CASES_AT_ONCE = 2048;  // whose sums stay in the processor's cache
  for (Index first = 0; first < hashes.size(); first += CASES_AT_ONCE) {
    Array<uint64_t> sums = hashes.slice(first, min(first + CASES_AT_ONCE, hashes.size()));
    sums.fill(0);
    uint64_t power = 1;
    auto add_terms = [&](auto cells) {
      for (Index variable = cells.size() - 1; variable >= 0; variable--, power *= CELL_MULTIPLIER) {
        auto own = cells[variable].from(first);
        for (Index i = 0; i < sums.size(); i++) sums[i] += power * own[i];
      }
    };
    add_terms(continuous);
    add_terms(codes);
    for (Index i = 0; i < sums.size(); i++) sums[i] = folded(sums[i] + power * folded(weights[first + i], 32));
  }
}

// The sum over cases i = 1, 2, ... of hash(case i) * BASE^i. The bits of the result are given as signed.
int64_t digest_in_order(Array<const uint64_t> hashes) {
  uint64_t sum = 0, power = 1;
  for (uint64_t hash : hashes) sum += hash * (power *= BASE);
  return sum;
}

// The sum of the hashes, likewise. They are scrambled first, or swapping cells between cases would not change it.
int64_t digest_in_any_order(Array<const uint64_t> hashes) {
  uint64_t sum = 0;
  for (uint64_t hash : hashes) sum += folded(folded(hash * SCRAMBLERS[0]) * SCRAMBLERS[1]);
  return sum;
}

}  // namespace

KERNEL_NAMED(hash_cases_uint16, hash_cases<uint16_t>)
KERNEL_NAMED(hash_cases_uint64, hash_cases<uint64_t>)
KERNEL(digest_in_order)
KERNEL(digest_in_any_order)
