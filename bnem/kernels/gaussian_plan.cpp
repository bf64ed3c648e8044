// Which blanks of a case each Gaussian regression involves, and which are linked once they are eliminated in order.
#include "boundary.h"
#include "gaussian.h"

namespace {

// What a continuous variable is in one case.
enum Role : int8_t { OBSERVED, INTEGRATED, BARREN };

// Lists of integers, each integer in at most one. They give the latest addition first.
struct Lists {
  Array<int32_t> first, next;

  void add(Index list, Index member) const {
    next[member] = first[list];
    first[list] = member;
  }

  void for_each(Index list, auto visit) const {
    for (Index member = first[list]; member != NONE; member = next[member]) visit(member);
  }
};

// One case's blanks, and which of them each of its regressions involves.
struct Involvement {
  Array<int32_t> slots;  // [variable]. What is no blank has the slot after the last.
  Array<int64_t> terms_at;
  Array<int16_t> terms;  // the inputs that are blank
  Lists led_by;          // by slot: the regressions in which it is the first

  void find(const Regressions &regressions, Array<const int8_t> roles, Array<int32_t> blanks) const {
    slots.fill(blanks.size()), led_by.first.fill(NONE);
    for (Index variable = regressions.size() - 1, slot = 0; slot < blanks.size(); variable--)
      if (roles[variable] == INTEGRATED) blanks[slots[variable] = slot++] = variable;
    for (Index child = 0, end = 0; child < regressions.size(); terms_at[++child] = end) {
      if (roles[child] == BARREN) continue;
      Array<const int32_t> parents = regressions.parents_of(child);
      int32_t first = blanks.size();
      auto add = [&](Index input, int32_t slot) {  // which cells are blank is unpredictable, so this does not branch
        terms[end] = input;
        end += slot < blanks.size();
        first = min(first, slot);
      };
      if (regressions.consecutive[child] && blanks.size() < parents.size()) {  // the blanks are quicker to go through
        for (Index slot = blanks.size() - 1; slot >= 0; slot--)
          if (Index input = blanks[slot] - parents[0]; 0 <= input && input < parents.size()) add(input, slot);
      } else if (blanks.size()) {
        for (Index input = 0; input < parents.size(); input++) add(input, slots[parents[input]]);
      }
      add(parents.size(), slots[child]);
      led_by.add(first, child);
    }
  }
};

// The symbolic factorisation. A blank is linked to the later blanks of each regression in which it is the first, and
// to those that the elimination of an earlier blank passes to it.
void plan_elimination(Regressions regressions, Array<const int8_t, 2> roles, PlanOf<Writing> plan, Involvement found,
                      Lists passed_to, Array<int32_t> linked_to) {
  Index blanks = plan.blanks.shape[1], entries = 0, terms = 0, links = 0;
  for (Index c = 0; c < roles.size(); c++) {
    found.find(regressions, roles[c], plan.blanks[c]);
    passed_to.first.fill(NONE), linked_to.fill(NONE);
    auto enter = [&](Index child) {
      Index host = regressions.hosts[child];
      plan.hosted[entries] = host != NONE && roles[c, host] != BARREN;
      plan.order[entries++] = child;
      Array<const int16_t> own = found.terms.slice(found.terms_at[child], found.terms_at[child + 1]);
      plan.terms[terms++] = own.size();
      for (int16_t input : own) plan.terms[terms++] = input;
      return own;
    };
    Array<int64_t> links_at = plan.links_at.from(c * blanks);
    for (Index slot = 0; slot < blanks; slot++) {
      auto link = [&](int32_t other) {  // keeps the blank's links sorted
        if (other == slot || linked_to[other] == slot) return;
        linked_to[other] = slot;
        Index at = links++;
        for (; at > links_at[slot] && plan.links[at - 1] > other; at--) plan.links[at] = plan.links[at - 1];
        plan.links[at] = other;
      };
      passed_to.for_each(slot, [&](Index earlier) {
        for (int32_t other : plan.links.slice(links_at[earlier], links_at[earlier + 1])) link(other);
      });
      found.led_by.for_each(slot, [&](Index child) {
        Array<const int32_t> parents = regressions.parents_of(child);
        for (Index input : enter(child)) link(found.slots[input < parents.size() ? parents[input] : child]);
      });
      links_at[slot + 1] = links;
      if (links > links_at[slot]) passed_to.add(plan.links[links_at[slot]], slot);
    }
    found.led_by.for_each(blanks, enter);
    plan.order_at[c + 1] = entries, plan.terms_at[c + 1] = terms;
  }
}

}  // namespace

KERNEL(plan_elimination)
