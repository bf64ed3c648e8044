name: habits
kind: markov
variables:
  Coffee: {states: [no, yes]}
  Smoking: {states: [no, yes]}
  Sleep: {states: [short, normal, long]}
  Exercise: {states: [never, weekly, daily]}
cliques:
  - [Coffee, Smoking]
  - [Coffee, Sleep]
  - [Smoking, Exercise]
  - variables: [Sleep, Exercise]
    features: [{name: trend, values: [[1, 0, -1], [0, 0, 0], [-1, 0, 1]]}]
