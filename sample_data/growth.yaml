name: growth
kind: gaussian
variables:
  Rainfall: {}
  Sunshine: {parents: [Rainfall]}
  Height: {parents: [Rainfall, Sunshine]}
  Yield: {parents: [Height, Sunshine]}
