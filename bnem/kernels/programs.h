// A *program* is a shape and its order of elimination, written out as integers for the sweeps.
//
// Each step multiplies some *operands* into a *product*, and sums one variable out of it. That leaves a *message*,
// which is an operand of a later step. The other operands are the shape's joins.
//
//     program:  number of steps, number of joins, number of first steps that sum even when the others maximise,
//               the shape's variables, where each step starts, the steps
//     step:     a StepHeader; the variables of its product, fastest first, starting with the one that it sums out;
//               then each operand, as a source and a stride for each of those variables
//
// A source is the index of a join, or -1 minus the address of an earlier step's message. Addresses point into a work
// array that holds the unary product of each variable, then each step's product, message and posterior. Programs hold
// strides, not indices, so their size does not grow with their factors.
#pragma once

#include "array.h"

struct StepHeader {
  int32_t states;   // of the variable summed out
  int32_t rows;     // cells in the message. A *row* of the product has a cell for each of those states.
  int32_t unary;    // the address of the product of the variable's unary factors
  int32_t product;  // its address
  int32_t inner;    // rows in the fastest axes of the product, which make a *block*
  int32_t outer;    // the number of blocks
  int32_t maps;     // where the operands' index maps start
  int32_t axes, operands;

  static constexpr int LENGTH = 9;

  Index message() const { return product + Index{states} * rows; }
  Index posterior() const { return message() + rows; }
};

struct Step : StepHeader {
  Array<const int32_t> rest;

  explicit Step(Array<const int32_t> code) : rest(code.from(LENGTH)) {
    __builtin_memcpy(static_cast<StepHeader *>(this), code.data, sizeof(StepHeader));
  }

  int variable(Index axis) const { return rest[axis]; }
  int source(Index operand) const { return rest[axes + operand * (1 + axes)]; }
  int stride(Index operand, Index axis) const { return rest[axes + operand * (1 + axes) + 1 + axis]; }
};

struct Program {
  static constexpr int HEADER = 3;

  Array<const int32_t> code;  // from its start on

  Index steps() const { return code[0]; }
  Index joins() const { return code[1]; }
  Index summing_steps() const { return code[2]; }
  Array<const int32_t> variables() const { return code.slice(HEADER, HEADER + steps()); }
  Step step(Index i) const { return Step(code.from(code[HEADER + steps() + i])); }
  Step last_step() const { return step(steps() - 1); }
};
