// Choosing the order in which a shape's variables are summed out.
//
// The variables are the *nodes* of a graph, with an edge between any two that share a join. Summing one out builds a
// product over it and its neighbours, and then links those neighbours. The search is greedy: it always takes the node
// with the lowest score. A costly shape gets several attempts, each with its own way of scoring.
//
// Its loops are short, so compile with: -fno-vectorize -fno-unroll-loops
#include "boundary.h"
#include "graph.h"

namespace {

constexpr double INFINITE = __builtin_inf();  // the score of a node that is summed out
constexpr double WAITING = 2e300, CROWDED = 1e300;
constexpr int MOST_NEIGHBOURS = 48;  // as in inference/compiled/programs.py

// How the first attempts score a node. Later attempts repeat the first with noise.
enum Attempt { WEIGHTED_FILL, SMALLEST_PRODUCT, LAST_FOUND_FIRST, CHAINS_IN_STEP };

struct Nodes {
  int count = 0;
  int nodes[MOST_NEIGHBOURS + 2];

  const int *begin() const { return nodes; }
  const int *end() const { return nodes + count; }
};

// The edges, as a bit for each pair of nodes.
struct Edges {
  Array<uint64_t, 2> bits;  // [node, word]

  static uint64_t bit(unsigned node) { return uint64_t{1} << node % 64; }
  bool linked(int node, unsigned other) const { return bits[node, other / 64] & bit(other); }
  void unlink(int node, unsigned other) const { bits[node, other / 64] &= ~bit(other); }

  // Links the nodes pairwise, and says whether that added an edge.
  bool link(const Nodes &clique) const {
    bool added = false;
    for (int node : clique)
      for (int other : clique)
        if (node != other) {
          added |= !linked(node, other);
          bits[node, unsigned(other) / 64] |= bit(other);
        }
    return added;
  }

  // The list stops at one more than MOST_NEIGHBOURS, which keeps the hub of a star cheap.
  Nodes neighbours(int node) const {
    Nodes found;
    for (Index word = 0; word < bits.shape[1]; word++)
      for (uint64_t left = bits[node, word]; left && found.count <= MOST_NEIGHBOURS; left &= left - 1)
        found.nodes[found.count++] = 64 * word + __builtin_ctzll(left);
    return found;
  }
};

// The nodes' scores in a tournament tree: entry i is the better of 2i and 2i + 1, so entry 1 is the best node.
struct Tournament {
  Array<double> scores;
  Array<int32_t> winners;

  void clear() const {
    scores.fill(INFINITE);
    for (int node = 0; node < scores.size(); node++) winners[node] = 0, winners[scores.size() + node] = node;
  }

  int best() const { return winners[1]; }

  void set(int node, double score) const {
    scores[node] = score;
    for (Index at = (scores.size() + node) / 2; at; at /= 2) {
      int left = winners[2 * at], right = winners[2 * at + 1];
      winners[at] = scores[left] <= scores[right] ? left : right;
    }
  }
};

struct Elimination {
  const Graph &graph;
  Array<const int32_t> variables;  // [node]
  Array<const double> sizes;       // [node]
  Edges edges;
  Tournament tournament;
  int attempt;
  Index first_taken;  // the variables before this one wait until all the others are summed out

  // Fills `order` and returns the cells of its products, or infinity once they reach `bound`.
  double run(Array<int32_t> order, double bound) {
    tournament.clear();
    for (int node = 0; node < sizes.size(); node++) tournament.set(node, score(node));
    double total = 0;
    for (int32_t &node : order) {
      if (variables[tournament.best()] < first_taken) end_waiting();
      node = tournament.best();
      tournament.set(node, INFINITE);
      Nodes clique = edges.neighbours(node);
      double cells = sizes[node];
      for (int other : clique) {
        cells *= sizes[other];
        edges.unlink(other, node);
      }
      total += cells;
      if (clique.count > MOST_NEIGHBOURS || total >= bound) return INFINITE;
      rescore(clique, edges.link(clique));
    }
    return total;
  }

  void end_waiting() {
    first_taken = 0;
    for (int node = 0; node < sizes.size(); node++)
      if (tournament.scores[node] == WAITING) tournament.set(node, score(node));
  }

  // Scores the clique's nodes again, and if it gained an edge, every node that neighbours two of them.
  void rescore(const Nodes &clique, bool gained_edge) const {
    for (Index word = 0; word < edges.bits.shape[1]; word++) {
      uint64_t seen = 0, changed = 0;
      for (int member : clique) {
        if (gained_edge) {
          changed |= seen & edges.bits[member, word];
          seen |= edges.bits[member, word];
        }
        if (member / 64 == word) changed |= Edges::bit(member);
      }
      for (; changed; changed &= changed - 1) {
        int node = 64 * word + __builtin_ctzll(changed);
        tournament.set(node, score(node));
      }
    }
  }

  // How bad it would be to sum a node out next.
  double score(int node) const {
    if (variables[node] < first_taken) return WAITING;
    if (attempt == LAST_FOUND_FIRST) return -node;
    Nodes around = edges.neighbours(node);
    if (around.count > MOST_NEIGHBOURS) return CROWDED;
    if (attempt == CHAINS_IN_STEP && graph.causes.size()) return around.count <= 2 ? -1 : turn(variables[node]);
    double cells = sizes[node];
    double fill = 0;  // the edges that it would add, each weighted by the states at its ends
    for (int i = 0; i < around.count; i++) {
      int one = around.nodes[i];
      cells *= sizes[one];
      for (int j = 0; j < i; j++) fill += !edges.linked(one, around.nodes[j]) * sizes[one] * sizes[around.nodes[j]];
    }
    if (attempt == SMALLEST_PRODUCT) return cells;
    if (attempt != WEIGHTED_FILL) fill *= 1 + noise(node);
    return fill + cells / (cells + 1000);  // the second term is under 1, so it only breaks ties
  }

  // Taking the causes in turn, each after the helpers before its links, keeps only one helper of each chain in the
  // product. So k positive findings cost 2^k for each link, however many causes they share.
  double turn(int variable) const {
    Index helper = variable - graph.first_helper();
    return helper < 0 ? variable + 0.5 : graph.causes[helper];
  }

  // From 0 to 1: the middle bits of a square, seeded by two primes.
  double noise(int node) const {
    uint64_t seed = (node + 1) * uint64_t{7919} + attempt * 104729;
    return (seed * seed >> 7) % 256 / 256.0;
  }
};

// Room for the widest shape.
struct Scratch {
  Array<int32_t> node_of;  // [variable]: its index in the shape, or -1
  Array<double> sizes, scores;
  Array<uint64_t> edges;
  Array<int32_t> winners, order;
};

// When another attempt is worth making.
struct Effort {
  int most_attempts, fewest_nodes;
  double cells_per_node;  // what an attempt costs, in cells of a sweep
  double hopeless_cells;
  bool helpers_first;
};

// Fills `best_order` for a shape that has so many pieces, and returns the cells that it takes.
double choose_order(const Graph &graph, Shape shape, Index uses, Effort effort, const Scratch &scratch,
                    Array<int32_t> best_order) {
  Index nodes = shape.variables.size(), words = nodes / 64 + 1;
  if (nodes * words > scratch.edges.size()) return nodes * words;  // the search itself would not fit the memory
  auto order = scratch.order.slice(0, nodes);
  Edges edges{scratch.edges.as_matrix(nodes, words)};
  for (int node = 0; node < nodes; node++) {
    scratch.node_of[shape.variables[node]] = node;
    scratch.sizes[node] = graph.sizes[shape.variables[node]];
  }
  double best = INFINITE;
  for (int attempt = 0; attempt < effort.most_attempts; attempt++) {
    edges.bits.flat().fill(0);
    for (int join : shape.joins) {
      Nodes members;
      for (int variable : graph.scope(join)) {
        members.nodes[members.count] = scratch.node_of[variable];
        members.count += scratch.node_of[variable] >= 0 && members.count <= MOST_NEIGHBOURS;
      }
      edges.link(members);
    }
    Elimination elimination{graph,
                            shape.variables,
                            scratch.sizes.slice(0, nodes),
                            edges,
                            {scratch.scores.slice(0, nodes), scratch.winners},
                            attempt,
                            effort.helpers_first ? graph.first_helper() : 0};
    double cells = elimination.run(order, best);
    if (cells < best) {
      best = cells;
      for (Index i = 0; i < nodes; i++) best_order[i] = order[i];
    }
    bool worthwhile = best * uses > effort.cells_per_node * nodes * (attempt + 1);
    bool hopeless = attempt >= CHAINS_IN_STEP && best > effort.hopeless_cells;
    if (nodes < effort.fewest_nodes || !worthwhile || hopeless) break;
  }
  for (int variable : shape.variables) scratch.node_of[variable] = -1;
  return best;
}

// Writes each shape's order at the place of its variables in `orders`, and the cells that it takes.
void choose_orders(Graph graph, Records shapes, Array<const int64_t> uses, Effort effort, Scratch scratch,
                   Array<int32_t> orders, Array<double> cells) {
  for (Index i = 0; i < shapes.size(); i++)
    cells[i] =
        choose_order(graph, Shape(shapes[i]), uses[i], effort, scratch, orders.from(shapes.starts[i] + Shape::HEADER));
}

}  // namespace

KERNEL(choose_orders)
