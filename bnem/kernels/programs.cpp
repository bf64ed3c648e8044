// Writing the program of each shape. programs.h gives the layout.
//
// Its loops are short, so compile with: -fno-vectorize -fno-unroll-loops
#include "programs.h"

#include "boundary.h"
#include "graph.h"

namespace {

constexpr int NONE = -1;
constexpr int BLOCK_CELLS = 64;  // a block takes axes until it has this many cells

// Notes on the program being written. Its operands are numbered joins first, then each step's message.
struct Draft {
  Array<int32_t> step_of;        // [variable]: the step that sums it out, or NONE if it is not in the shape
  Array<int32_t> unary_at;       // [variable of the shape]: the address of its unary product
  Array<int32_t> first_operand;  // [step], or NONE
  Array<int32_t> next_operand;   // [operand]: the next one of the same step, or NONE
  Array<int32_t> axis_of;        // [step]: the axis of that step's variable in the product being written, or NONE
};

struct Writer {
  const Graph &graph;
  const Draft &draft;
  Shape shape;
  Array<int32_t> code;  // from the start of this program on
  Index end = 0, work = 0, maps = 0;
  double products = 0;

  void write(Array<const int32_t> order, bool helpers_first) {
    Index steps = shape.variables.size();
    code[end++] = steps;
    code[end++] = shape.joins.size();
    int &summing_steps = code[end++] = 0;
    for (int i = 0; i < steps; i++) {
      code[end++] = shape.variables[i];
      summing_steps += helpers_first && shape.variables[i] >= graph.first_helper();
      draft.unary_at[i] = work;
      work += graph.sizes[shape.variables[i]];
      draft.step_of[shape.variables[order[i]]] = i;
      draft.first_operand[i] = draft.axis_of[i] = NONE;
    }
    for (int join = 0; join < shape.joins.size(); join++) hand_out(join);
    end += steps;
    for (int i = 0; i < steps; i++) {
      code[Program::HEADER + steps + i] = end;
      write_step(i, order[i]);
    }
    for (int variable : shape.variables) draft.step_of[variable] = NONE;
  }

  bool is_join(int operand) const { return operand < shape.joins.size(); }
  Step sender(int operand) const { return Program{code}.step(operand - shape.joins.size()); }

  // The variables of an operand, with any observed ones of a join.
  Array<const int32_t> scope(int operand) const {
    if (is_join(operand)) return graph.scope(shape.joins[operand]);
    Step step = sender(operand);
    return step.rest.slice(1, step.axes);
  }

  // Gives an operand to the earliest step that sums out one of its variables.
  void hand_out(int operand) const {
    int earliest = shape.variables.size();
    for (int variable : scope(operand))
      if (draft.step_of[variable] != NONE) earliest = min(earliest, draft.step_of[variable]);
    draft.next_operand[operand] = draft.first_operand[earliest];
    draft.first_operand[earliest] = operand;
  }

  // Writes step i, which sums out the shape's variable at index `node`.
  void write_step(int i, int node) {
    auto header_room = code.slice(end, end + StepHeader::LENGTH);
    end += StepHeader::LENGTH;
    auto axes = write_axes(i, shape.variables[node]);
    int cells = 1, inner = 1, operands = 0, states = graph.sizes[axes[0]];
    for (int axis = 0; axis < axes.size(); axis++) {
      draft.axis_of[draft.step_of[axes[axis]]] = axis;
      if (inner < BLOCK_CELLS) inner *= graph.sizes[axes[axis]];
      cells *= graph.sizes[axes[axis]];
    }
    for (int operand = draft.first_operand[i]; operand != NONE; operand = draft.next_operand[operand], operands++)
      write_operand(operand, axes.size());
    for (int variable : axes) draft.axis_of[draft.step_of[variable]] = NONE;

    StepHeader step{.states = states,
                    .rows = cells / states,
                    .unary = draft.unary_at[node],
                    .product = int(work),
                    .inner = inner / states,
                    .outer = cells / inner,
                    .maps = int(maps),
                    .axes = int(axes.size()),
                    .operands = operands};
    __builtin_memcpy(header_room.data, &step, sizeof step);
    work += cells + Index{2} * step.rows;  // the product, the message and the posterior
    maps += Index{operands} * (step.inner + step.outer);
    products += cells * (operands + 1.0);
    if (axes.size() > 1) hand_out(shape.joins.size() + i);
  }

  // Writes the hidden variables of a step's operands, each once and sorted by step.
  Array<const int32_t> write_axes(int i, int summed_out) {
    Index first = end;
    code[end++] = summed_out;
    draft.axis_of[i] = 0;  // so far, any axis means only that the variable has been written
    for (int operand = draft.first_operand[i]; operand != NONE; operand = draft.next_operand[operand])
      for (int variable : scope(operand)) {
        int rank = draft.step_of[variable];
        if (rank == NONE || draft.axis_of[rank] != NONE) continue;
        draft.axis_of[rank] = 0;
        Index slot = end++;
        for (; draft.step_of[code[slot - 1]] > rank; slot--) code[slot] = code[slot - 1];  // an insertion sort
        code[slot] = variable;
      }
    return code.slice(first, end);
  }

  void write_operand(int operand, Index axes) {
    code[end++] = is_join(operand) ? operand : -1 - sender(operand).message();
    auto strides = code.slice(end, end + axes);
    end += axes;
    strides.fill(0);
    auto stride_of = [&](int variable) -> int32_t & { return strides[draft.axis_of[draft.step_of[variable]]]; };

    int dense_stride = 1;
    if (is_join(operand)) {
      int factor = shape.joins[operand];
      for (int member = graph.scope_at[factor + 1] - 1; member >= graph.scope_at[factor]; member--) {
        int variable = graph.members[member];
        if (draft.step_of[variable] == NONE) continue;
        stride_of(variable) = graph.strides[member] == PACKED ? dense_stride : graph.strides[member];
        dense_stride *= graph.sizes[variable];
      }
    } else {
      for (int variable : scope(operand)) {
        stride_of(variable) = dense_stride;
        dense_stride *= graph.sizes[variable];
      }
    }
  }
};

struct Programs {
  Array<int32_t> code;
  Array<int64_t> starts, work, maps;
  Array<double> products;
};

// Fills `programs`, and returns the length of their code.
Index write_programs(Graph graph, Records shapes, Array<const int32_t> orders, Array<const bool> helpers_first,
                     Draft draft, Programs programs) {
  Index end = 0;
  for (Index i = 0; i < shapes.size(); i++) {
    Writer writer{graph, draft, Shape(shapes[i]), programs.code.from(end)};
    writer.write(orders.from(shapes.starts[i] + Shape::HEADER), helpers_first[i]);
    programs.starts[i] = end;
    programs.work[i] = writer.work;
    programs.maps[i] = writer.maps;
    programs.products[i] = writer.products;
    end += writer.end;
  }
  return end;
}

}  // namespace

KERNEL(write_programs)
