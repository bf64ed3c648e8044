# Maximum likelihood:  bnem fit net.yaml data.csv --config configs/em.yaml
alpha: 0
tol: 1e-10
max-iter: 10000
