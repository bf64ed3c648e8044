// Deduplicating pieces by their keys, before they are cut. See inference/compiled/keys.py.
#include "boundary.h"
#include "graph.h"

namespace {

using Set = uint64_t;  // of variables or of factors: a bit for each

using Codes = Array<const int16_t, 2>;  // [variable, case]

int lowest(Set members) { return __builtin_ctzll(members); }

// The set of a piece's variables, and the cells of its case with all that it does not depend on blanked.
struct Key {
  Set variables;
  uint64_t low, high;

  static Key of(Array<const uint64_t> words) { return {words[0], words[1], words[2]}; }

  Key operator|(Key other) const { return {variables | other.variables, low | other.low, high | other.high}; }
  Key operator&(Key other) const { return {variables & other.variables, low & other.low, high & other.high}; }
  bool operator==(Key other) const {
    return !((variables ^ other.variables) | (low ^ other.low) | (high ^ other.high));
  }

  uint64_t hash() const {
    uint64_t mixed = variables * HASH_MULTIPLIER + low;
    mixed = (mixed ^ mixed >> 32) * HASH_MULTIPLIER + high;
    return (mixed ^ mixed >> 32) * HASH_MULTIPLIER >> 32;
  }
};

// [variable]: where a key holds its cell.
struct Fields {
  Array<const uint64_t> word, shift, mask;
};

// Adds each case's cells to `words`, which is [word, case].
void pack_cells(Fields fields, Codes codes, Array<uint64_t, 2> words) {
  for (Index variable = 0; variable < codes.size(); variable++) {
    auto word = words[fields.word[variable]];
    uint64_t shift = fields.shift[variable], mask = fields.mask[variable];
    for (Index i = 0; i < word.size(); i++) word[i] |= ((codes[variable, i] - BLANK) & mask) << shift;
  }
}

// From the words of some keys, [word, key], to their codes and the variables of their pieces, both [variable, key].
void unpack_keys(Fields fields, Array<const int32_t> sizes, Array<const uint64_t, 2> words, Array<int16_t, 2> codes,
                 Array<uint8_t, 2> in_piece) {
  for (Index variable = 0; variable < codes.size(); variable++) {
    auto word = words[fields.word[variable]];
    int shift = fields.shift[variable], mask = fields.mask[variable], states = sizes[variable];
    for (Index key = 0; key < word.size(); key++) {
      int code = int(word[key] >> shift & mask) + BLANK;
      codes[variable, key] = code < states ? code : code - (mask + 1);  // a code below BLANK has wrapped around
      in_piece[variable, key] = words[0, key] >> variable & 1;
    }
  }
}

struct PackedCases {
  Array<Set> pending;        // [case]: the variables that are hidden and not barren
  Array<Set> live;           // [case]: the factors that belong to no barren variable
  Array<uint64_t, 2> cells;  // [word, case]
  Array<const double> weights;
};

// Fills in the sets of `packed`, which start empty, and returns how many variables are pending in all.
// `needs` is as `_needs_by_byte` gives it. `marks` and `hidden` are room for each case, and the latter starts empty.
Index find_pending(Array<const Set, 3> needs, Codes codes, Array<uint16_t> marks, Array<Set> hidden,
                   PackedCases packed) {
  Index cases = marks.size(), total = 0;
  for (Index byte = 0; byte < needs.size(); byte++) {
    marks.fill(0);  // the low byte has the variables that are not blank, and the high one those that are hidden
    for (Index variable = 8 * byte; variable < min(8 * byte + 8, codes.size()); variable++) {
      auto own = codes[variable];
      uint16_t low = 1 << variable % 8, high = low << 8;
      for (Index i = 0; i < cases; i++) marks[i] |= (own[i] != BLANK ? low : 0) | (own[i] < 0 ? high : 0);
    }
    for (Index i = 0; i < cases; i++) hidden[i] |= Set(marks[i] >> 8) << 8 * byte;
    for (Index i = 0; i < cases; i++) {
      packed.pending[i] |= needs[byte, 0, uint8_t(marks[i])];
      packed.live[i] |= needs[byte, 1, uint8_t(marks[i])];
    }
  }
  for (Index i = 0; i < cases; i++) total += __builtin_popcountll(packed.pending[i] &= hidden[i]);
  return total;
}

// [case]: 1 + its cell within a factor, or 0 if it hides a member.
void place_cases(const Graph &graph, Index factor, Codes codes, Index first, Array<uint16_t> places) {
  places.fill(1);
  for (Index member = graph.scope_at[factor]; member < graph.scope_at[factor + 1]; member++) {
    auto states = codes[graph.members[member]].from(first);
    uint16_t stride = graph.strides[member];
    for (Index i = 0; i < places.size(); i++) {
      int16_t state = states[i];
      uint16_t place = places[i];
      places[i] = state >= 0 && place > 0 ? place + stride * state : 0;
    }
  }
}

uint16_t count_of(uint16_t wanted, Array<uint16_t> places) {
  uint16_t count = 0;
  for (uint16_t place : places) count += place == wanted;
  return count;
}

// Adds each case's weight to its place in every factor. `counts` is [place, copy], with the factors end to end.
// Consecutive cases count in different copies, so that they need not wait for each other. Where they weigh the same,
// a small factor is quicker to count a cell at a time, on vectors of cases.
void count_observed_cells(Graph graph, Codes codes, Array<const double> weights, Array<double> counts) {
  constexpr Index CASES_AT_ONCE = 2048, COPIES = 8, FEW_CELLS = 48;
  uint16_t room[CASES_AT_ONCE];
  for (Index first = 0; first < weights.size(); first += CASES_AT_ONCE) {
    Array<uint16_t> places{room, {min(CASES_AT_ONCE, weights.size() - first)}};
    bool weigh_the_same = true;
    for (double weight : weights.slice(first, first + places.size())) weigh_the_same &= weight == weights[first];
    for (Index factor = 0; factor < graph.factor_count(); factor++) {
      place_cases(graph, factor, codes, first, places);
      auto own = counts.from((factor + graph.factor_at[factor]) * COPIES);
      if (Index cells = graph.factor_at[factor + 1] - graph.factor_at[factor]; weigh_the_same && cells <= FEW_CELLS) {
        for (Index place = 1; place <= cells; place++) own[place * COPIES] += weights[first] * count_of(place, places);
        continue;
      }
#pragma clang loop unroll_count(COPIES)
      for (Index i = 0; i < places.size(); i++) own[Index{places[i]} * COPIES + i % COPIES] += weights[first + i];
    }
  }
}

// The bits of a key that some variables take up.
struct Reach {
  Array<const Set> touched;              // [variable]: its factors
  Array<const uint64_t, 2> of_variable;  // [variable, word]
  Array<const uint64_t, 2> of_factor;    // [factor, word]: those of its members
};

// The reach of the sets of factors that were met lately, by their hash. There are few such sets.
class ReachMemo {
 public:
  Key of_factors(Set factors, const Reach &reach) {
    Entry &entry = entries[factors * HASH_MULTIPLIER >> (64 - BITS)];
    if (entry.factors != factors) [[unlikely]] {
      entry = {factors, {}};
      for (Set left = factors; left; left &= left - 1)
        entry.reach = entry.reach | Key::of(reach.of_factor[lowest(left)]);
    }
    return entry.reach;
  }

 private:
  static constexpr int BITS = 11;
  struct Entry {
    Set factors;
    Key reach;
  } entries[1 << BITS] = {};
};

// Writes the key and the case of each piece of the cases from `first` to `end`, and returns how many there are.
// Where a piece ends is unpredictable. So its key is written after each variable, and kept if none is left to visit.
[[gnu::noinline]] Index list_keys(const Reach &reach, ReachMemo &memo, const PackedCases &packed, Index first,
                                  Index end, Array<Key> keys, Array<int32_t> cases) {
  Index count = 0;
  for (Index row = first; row < end; row++) {
    Key cells{~Set{}, packed.cells[1, row], packed.cells[2, row]}, piece{};
    Set pending = packed.pending[row], live = packed.live[row], unvisited = 0;
    for (int left = __builtin_popcountll(pending); left > 0; left--) {  // counted, so the next case can start early
      int variable = lowest(unvisited ? unvisited : pending);
      Key own = Key::of(reach.of_variable[variable]), around = memo.of_factors(reach.touched[variable] & live, reach);
      pending ^= Set{1} << variable;
      unvisited = (unvisited | around.variables) & pending;
      piece = piece | own | Key{0, around.low, around.high};
      keys[count] = piece & cells;
      cases[count] = row;

      uint64_t goes_on = -uint64_t{unvisited != 0};
      count += 1 + goes_on;
      piece = piece & Key{goes_on, goes_on, goes_on};
    }
  }
  return count;
}

struct DistinctKeys {
  Array<uint64_t, 2> keys;  // [distinct piece, word]
  Array<int32_t> cases;     // [distinct piece]: that of its first appearance
  Array<double> weights;
  Array<int32_t> slots;  // room for a hash table: a power of two, and more than there are pieces
};

// Numbers keys in the order in which they first appear. A slot holds 1 + such a number, or 0 if it is empty, and a
// taken slot sends a key to the next. The table grows with the keys, so that it stays in the processor's cache.
struct Numbering {
  DistinctKeys distinct;
  Index count = 0;
  Array<int32_t> slots = {};

  int32_t &slot_for(Key key, uint32_t hash) const {
    Index last = slots.size() - 1, slot = hash & last;
    while (slots[slot] && Key::of(distinct.keys[slots[slot] - 1]) != key) slot = (slot + 1) & last;
    return slots[slot];
  }

  void make_room_for(Index more) {
    Index size = max<Index>(slots.size(), 1);
    while (size < 4 * (count + more)) size *= 4;
    size = min(size, distinct.slots.size());
    if (size == slots.size()) return;
    slots = distinct.slots.slice(0, size);
    slots.fill(0);
    for (Index known = 0; known < count; known++) {
      Key key = Key::of(distinct.keys[known]);
      slot_for(key, key.hash()) = known + 1;
    }
  }

  // Hashes some keys, and brings what they will be compared with into the cache, many at a time.
  void fetch(Array<const Key> keys, Array<uint32_t> hashes) const {
    Index last = slots.size() - 1;
    for (Index i = 0; i < keys.size(); i++) __builtin_prefetch(&slots[(hashes[i] = keys[i].hash()) & last]);
    for (Index i = 0; i < keys.size(); i++) __builtin_prefetch(distinct.keys[max(slots[hashes[i] & last] - 1, 0)].data);
  }

  Index number_of(Key key, uint32_t hash, Index row) {
    int32_t &slot = slot_for(key, hash);
    if (!slot) {
      auto words = distinct.keys[count];
      words[0] = key.variables, words[1] = key.low, words[2] = key.high;
      distinct.cases[count] = row;
      distinct.weights[count] = 0;
      slot = ++count;
    }
    return slot - 1;
  }
};

// Fills `distinct`, and each piece's case and number. Returns how many pieces there are.
Index deduplicate_keys(Reach reach, PackedCases packed, DistinctKeys distinct, Array<int32_t> cases,
                       Array<int32_t> which) {
  constexpr Index CASES_AT_ONCE = 32, ROOM = CASES_AT_ONCE * 64;  // their keys stay in the cache until numbered
  Key key_room[ROOM];
  uint32_t hash_room[ROOM];
  Array<Key> keys{key_room, {ROOM}};
  Array<uint32_t> hashes{hash_room, {ROOM}};
  ReachMemo memo;
  Numbering numbering{distinct};
  Index count = 0;
  for (Index first = 0; first < packed.weights.size(); first += CASES_AT_ONCE) {
    Index end = min(first + CASES_AT_ONCE, packed.weights.size());
    Index listed = list_keys(reach, memo, packed, first, end, keys, cases.from(count));
    numbering.make_room_for(listed);
    numbering.fetch(keys.slice(0, listed), hashes);
    for (Index i = 0; i < listed; i++) which[count + i] = numbering.number_of(keys[i], hashes[i], cases[count + i]);
    for (Index i = 0; i < listed; i++, count++) distinct.weights[which[count]] += packed.weights[cases[count]];
  }
  return count;
}

}  // namespace

KERNEL(pack_cells)
KERNEL(unpack_keys)
KERNEL(find_pending)
KERNEL(count_observed_cells)
KERNEL(deduplicate_keys)
