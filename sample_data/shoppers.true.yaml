# The model that shoppers.csv was simulated from. Its numbers are invented.
name: shoppers
variables:
  Segment: {states: 3, latent: true, cpt: [0.5, 0.3, 0.2]}
  Online:
    states: [rarely, sometimes, often]
    parents: [Segment]
    cpt:
      - {given: {Segment: 1}, p: [0.1, 0.2, 0.7]}
      - {given: {Segment: 2}, p: [0.6, 0.3, 0.1]}
      - {given: {Segment: 3}, p: [0.3, 0.45, 0.25]}
  Coupons:
    states: [rarely, sometimes, often]
    parents: [Segment]
    cpt:
      - {given: {Segment: 1}, p: [0.55, 0.3, 0.15]}
      - {given: {Segment: 2}, p: [0.1, 0.25, 0.65]}
      - {given: {Segment: 3}, p: [0.75, 0.2, 0.05]}
  Organic:
    states: [rarely, sometimes, often]
    parents: [Segment]
    cpt:
      - {given: {Segment: 1}, p: [0.4, 0.4, 0.2]}
      - {given: {Segment: 2}, p: [0.75, 0.2, 0.05]}
      - {given: {Segment: 3}, p: [0.05, 0.2, 0.75]}
  Bulk:
    states: [rarely, sometimes, often]
    parents: [Segment]
    cpt:
      - {given: {Segment: 1}, p: [0.6, 0.3, 0.1]}
      - {given: {Segment: 2}, p: [0.1, 0.2, 0.7]}
      - {given: {Segment: 3}, p: [0.55, 0.35, 0.1]}
  Evenings:
    states: [rarely, sometimes, often]
    parents: [Segment]
    cpt:
      - {given: {Segment: 1}, p: [0.1, 0.25, 0.65]}
      - {given: {Segment: 2}, p: [0.55, 0.3, 0.15]}
      - {given: {Segment: 3}, p: [0.45, 0.35, 0.2]}
  Returns:
    states: [rarely, sometimes, often]
    parents: [Segment]
    cpt:
      - {given: {Segment: 1}, p: [0.2, 0.45, 0.35]}
      - {given: {Segment: 2}, p: [0.7, 0.25, 0.05]}
      - {given: {Segment: 3}, p: [0.8, 0.15, 0.05]}
