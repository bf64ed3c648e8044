# The model that habits.csv was simulated from.
name: habits
kind: markov
variables:
  Coffee: {states: [no, yes]}
  Smoking: {states: [no, yes]}
  Sleep: {states: [short, normal, long]}
  Exercise: {states: [never, weekly, daily]}
cliques:
  - variables: [Coffee, Smoking]
    features: [{name: both, values: [[0, 0], [0, 1]], weight: 0.9}]
  - variables: [Coffee, Sleep]
    features: [{name: table, values: [[0, 1, 0.3], [0.8, 1, -0.4]], weight: 1}]
  - variables: [Smoking, Exercise]
    features: [{name: table, values: [[0, 0.6, 0], [-0.7, -1.1, -2.2]], weight: 1}]
  - variables: [Sleep, Exercise]
    features: [{name: trend, values: [[1, 0, -1], [0, 0, 0], [-1, 0, 1]], weight: 0.5}]
