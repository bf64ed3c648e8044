name: shoppers
variables:
  Segment: {states: 3, latent: true}
  Online: {states: [rarely, sometimes, often], parents: [Segment]}
  Coupons: {states: [rarely, sometimes, often], parents: [Segment]}
  Organic: {states: [rarely, sometimes, often], parents: [Segment]}
  Bulk: {states: [rarely, sometimes, often], parents: [Segment]}
  Evenings: {states: [rarely, sometimes, often], parents: [Segment]}
  Returns: {states: [rarely, sometimes, often], parents: [Segment]}
