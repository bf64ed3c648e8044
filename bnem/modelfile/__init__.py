"""bnem's own model file, in YAML and JSON."""
