// Two loops over a chunk of cases, for inference/mixed/chunks.py.
#include <math.h>

#include "boundary.h"

namespace {

// Marks the ancestors of what is marked in [variable, case]. Each edge is (parent, child), and children come first.
void mark_ancestors(Array<const int32_t, 2> edges, Array<bool, 2> marked) {
  for (Index edge = 0; edge < edges.size(); edge++) {
    Array<bool> parent = marked[edges[edge, 0]], child = marked[edges[edge, 1]];
    for (Index c = 0; c < parent.size(); c++) parent[c] |= child[c];
  }
}

// Takes the largest out of each case's logs. NaN, which an overflow leaves, counts as -inf.
void scale_to_peaks(Array<const double> logs, Array<const int64_t> first, Array<double> scaled, Array<double> peaks) {
  for (Index c = 0; c < peaks.size(); c++) {
    double peak = -INFINITY;
    for (double own : logs.slice(first[c], first[c + 1])) peak = max(peak, own);
    for (Index at = first[c]; at < first[c + 1]; at++) scaled[at] = logs[at] - peak <= 0 ? logs[at] - peak : -INFINITY;
    peaks[c] = peak;
  }
}

}  // namespace

KERNEL(mark_ancestors)
KERNEL(scale_to_peaks)
