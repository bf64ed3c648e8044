# Smoothed MAP EM:  bnem fit net.yaml data.csv --config configs/map-em.yaml
alpha: 1   # added to every expected count; `auto` picks it by cross-validation
