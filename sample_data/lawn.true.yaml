# The model that lawn.csv was simulated from.
name: lawn
variables:
  Rain: {states: [no, yes], cpt: [0.7, 0.3]}
  Sprinkler:
    states: [off, on]
    parents: [Rain]
    cpt:
      - {given: {Rain: no}, p: [0.55, 0.45]}
      - {given: {Rain: yes}, p: [0.85, 0.15]}
  Wet:
    states: [no, yes]
    parents: [Sprinkler, Rain]
    cpt:
      - {given: {Sprinkler: off, Rain: no}, p: [0.95, 0.05]}
      - {given: {Sprinkler: off, Rain: yes}, p: [0.2, 0.8]}
      - {given: {Sprinkler: on, Rain: no}, p: [0.1, 0.9]}
      - {given: {Sprinkler: on, Rain: yes}, p: [0.05, 0.95]}
