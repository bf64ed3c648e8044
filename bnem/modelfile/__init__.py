"""bnem's own model file, in YAML and JSON. docs/reference/model-file.md lists its keys.

`documents` turns text into mappings and lists, and back. `reader` makes a model of such a document, with a module for
each `kind`: `network`, `markov` and `gaussian`. `writer` makes the document of a model, and `output` saves it.
"""
