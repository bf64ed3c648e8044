// Messages along chains, in logarithms: forward-backward, the Viterbi path, and drawn paths.
//
// A step's link is a table over the hidden interface. Up to a constant,
//
//   link[fixed, before, after] = P(after, the step's evidence | before, fixed),
//
// where `fixed` is the joint state of the static variables. The forward message is P(fixed, after | the evidence so
// far). In logarithms, a state that has long seemed most unlikely is still there if later steps call for it.
#include <math.h>

#include "boundary.h"

namespace {

using Link = Array<const double, 3>;  // [fixed, before, after]
using Message = Array<double, 2>;     // [fixed, state]
using Steps = Array<const int32_t>;   // [step of one sequence]: its link

struct Chains {
  Array<const int64_t, 2> sizes;  // [link, axis]
  Array<const int64_t> cell_at;   // [link + 1]
  Array<const double> logs;
  Array<const int32_t> link_of;  // [step]
  Array<const int64_t> first;    // [sequence + 1]

  Index size() const { return first.size() - 1; }
  Steps steps(Index sequence) const { return link_of.slice(first[sequence], first[sequence + 1]); }
  Link link(Index at) const {
    return {logs.slice(cell_at[at], cell_at[at + 1]).data, {sizes[at, 0], sizes[at, 1], sizes[at, 2]}};
  }
};

// Room for the longest sequence.
struct Messages {
  Array<double> stacked;  // the message before the first step, and then that after each
  Array<double> scales;   // [step]: P(its evidence | the evidence before it), up to the link's constant
  Array<double> terms;    // of one sum

  // The messages on either side of a link, where the earlier one ends at `between`.
  Message before(Link link, Index between) const {
    return stacked.from(between - link.shape[0] * link.shape[1]).as_matrix(link.shape[0], link.shape[1]);
  }
  Message after(Link link, Index between) const {
    return stacked.from(between).as_matrix(link.shape[0], link.shape[2]);
  }
};

constexpr Index IMPOSSIBLE = -1;

double largest(Array<const double> logs) {
  double peak = -INFINITY;
  for (double term : logs) peak = max(peak, term);
  return peak;
}

double log_sum_exp(Array<const double> logs) {
  double peak = largest(logs), total = 0;
  if (logs.size() == 1 || peak == -INFINITY) return peak;
  for (double term : logs) total += exp(term - peak);
  return peak + log(total);
}

// Fills in one sequence's forward messages and scales. `sum` is log_sum_exp, or `largest` for the Viterbi path.
// Returns where the last message starts, or IMPOSSIBLE.
template <double sum(Array<const double>)> Index forward(const Chains &chains, Steps steps, const Messages &messages) {
  Index between = 0, end = chains.link(steps[0]).shape[0];
  messages.stacked.slice(0, end).fill(0);
  for (Index step = 0; step < steps.size(); step++) {
    between = end;
    Link link = chains.link(steps[step]);
    Message earlier = messages.before(link, between), later = messages.after(link, between);
    Array<double> terms = messages.terms.slice(0, link.shape[1]);
    for (Index fixed = 0; fixed < link.shape[0]; fixed++)
      for (Index after = 0; after < link.shape[2]; after++) {
        for (Index before = 0; before < link.shape[1]; before++)
          terms[before] = earlier[fixed, before] + link[fixed, before, after];
        later[fixed, after] = sum(terms);
      }
    double scale = messages.scales[step] = sum(later.flat());
    if (scale == -INFINITY) return IMPOSSIBLE;
    for (double &cell : later.flat()) cell -= scale;
    end += later.flat().size();
  }
  return between;
}

// Adds weight * P(fixed, before, after | all the evidence) to each step's cells, which start at `posterior_at[step]`.
// Each backward message takes the place of the forward one, which is then no longer needed.
void backward(const Chains &chains, Steps steps, const Messages &messages, Index between, double weight,
              Array<double> posteriors, Array<const int64_t> posterior_at) {
  messages.after(chains.link(steps[steps.size() - 1]), between).flat().fill(0);
  for (Index step = steps.size() - 1; step >= 0; step--) {
    Link link = chains.link(steps[step]);
    Message earlier = messages.before(link, between), later = messages.after(link, between);
    Array<double> terms = messages.terms.slice(0, link.shape[2]);
    Index cell = posterior_at[step];
    for (Index fixed = 0; fixed < link.shape[0]; fixed++)
      for (Index before = 0; before < link.shape[1]; before++) {
        for (Index after = 0; after < link.shape[2]; after++) {
          terms[after] = link[fixed, before, after] + later[fixed, after] - messages.scales[step];
          posteriors[cell++] += weight * exp(earlier[fixed, before] + terms[after]);
        }
        earlier[fixed, before] = log_sum_exp(terms);
      }
    between -= earlier.flat().size();
  }
}

// Adds up the weighted posteriors of the sequences that are possible. Returns the weighted log-probability of all,
// less the links' constants.
double forward_backward_in_logs(Chains chains, Messages messages, Array<const double> weights, Array<double> posteriors,
                                Array<const int64_t> posterior_at) {
  double log_probability = 0;
  for (Index sequence = 0; sequence < chains.size(); sequence++) {
    if (weights[sequence] == 0) continue;
    Steps steps = chains.steps(sequence);
    Index last = forward<log_sum_exp>(chains, steps, messages);
    if (last == IMPOSSIBLE) {
      log_probability = -INFINITY;
      continue;
    }
    for (double scale : messages.scales.slice(0, steps.size())) log_probability += weights[sequence] * scale;
    backward(chains, steps, messages, last, weights[sequence], posteriors, posterior_at.from(chains.first[sequence]));
  }
  return log_probability;
}

// Writes the log of each step's scale, up to the first step of its sequence that is impossible.
void forward_scales(Chains chains, Messages messages, Array<double> scales) {
  for (Index sequence = 0; sequence < chains.size(); sequence++) {
    messages.scales = scales.from(chains.first[sequence]);
    forward<log_sum_exp>(chains, chains.steps(sequence), messages);
  }
}

// Follows the forward messages back from the last step, and writes each step's [fixed, after] cell to `path`.
// `choose(logs, step)` picks among a step's states, from their log-probabilities given the later steps' choices.
void trace_back(const Chains &chains, Steps steps, const Messages &messages, Index between, Array<int64_t> path,
                auto choose) {
  Index last = steps.size() - 1;
  Message ending = messages.after(chains.link(steps[last]), between);
  path[last] = choose(ending.flat(), last);
  Index fixed = path[last] / ending.shape[1], after = path[last] % ending.shape[1];
  for (Index step = last; step > 0; step--) {
    Link link = chains.link(steps[step]);
    Message earlier = messages.before(link, between);
    Array<double> terms = messages.terms.slice(0, link.shape[1]);
    for (Index before = 0; before < link.shape[1]; before++)
      terms[before] = earlier[fixed, before] + link[fixed, before, after];
    after = choose(terms, step - 1);
    path[step - 1] = fixed * link.shape[1] + after;
    between -= earlier.flat().size();
  }
}

Index likeliest(Array<const double> logs) {
  Index best = 0;
  for (Index state = 1; state < logs.size(); state++)
    if (logs[state] > logs[best]) best = state;
  return best;
}

// The state at a quantile of a distribution. Rounding never leads to one that is impossible.
Index drawn(Array<const double> logs, double uniform) {
  double log_total = log_sum_exp(logs);
  Index chosen = 0;
  for (Index state = 0; state < logs.size() && uniform >= 0; state++) {
    double probability = exp(logs[state] - log_total);
    if (probability > 0) chosen = state;
    uniform -= probability;
  }
  return chosen;
}

// Writes the most probable path, as [step], of each sequence that is possible.
void viterbi(Chains chains, Messages messages, Array<int64_t> path) {
  for (Index sequence = 0; sequence < chains.size(); sequence++) {
    Steps steps = chains.steps(sequence);
    Index last = forward<largest>(chains, steps, messages);
    if (last == IMPOSSIBLE) continue;
    trace_back(chains, steps, messages, last, path.from(chains.first[sequence]),
               [](Array<const double> logs, Index) { return likeliest(logs); });
  }
}

// Forward filtering, backward sampling. `uniforms` and `paths` are both [draw, step].
void draw_paths(Chains chains, Messages messages, Array<const double, 2> uniforms, Array<int64_t, 2> paths) {
  for (Index sequence = 0; sequence < chains.size(); sequence++) {
    Steps steps = chains.steps(sequence);
    Index first = chains.first[sequence], last = forward<log_sum_exp>(chains, steps, messages);
    if (last == IMPOSSIBLE) continue;
    for (Index draw = 0; draw < paths.size(); draw++)
      trace_back(chains, steps, messages, last, paths[draw].from(first),
                 [&](Array<const double> logs, Index step) { return drawn(logs, uniforms[draw, first + step]); });
  }
}

}  // namespace

KERNEL(forward_backward_in_logs)
KERNEL(forward_scales)
KERNEL(viterbi)
KERNEL(draw_paths)
