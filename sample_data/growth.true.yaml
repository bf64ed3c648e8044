# The model that growth.csv was simulated from.
name: growth
kind: gaussian
variables:
  Rainfall: {intercept: 600, variance: 6400}
  Sunshine: {parents: [Rainfall], intercept: 9, weights: {Rainfall: -0.005}, variance: 0.5}
  Height: {parents: [Rainfall, Sunshine], intercept: 10, weights: {Rainfall: 0.08, Sunshine: 5}, variance: 25}
  Yield: {parents: [Height, Sunshine], intercept: -2, weights: {Height: 0.07, Sunshine: 0.4}, variance: 0.2}
