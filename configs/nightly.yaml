# An unattended job:  bnem fit net.yaml data.csv --config configs/nightly.yaml -o model.yaml
alpha: 1
quiet: true        # a healthy run prints nothing, so cron sends no mail
strict: true       # any warning keeps the last good model
time-limit: 1800
memory: 2GB
threshold: 0.1     # for `bnem diff`; each command takes the options that it knows
min-n: 30
