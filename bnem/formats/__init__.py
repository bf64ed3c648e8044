"""Models in other tools' formats. docs/development.md says why no library reads them for us.

`files` chooses the format by suffix. Each vendor has a module or a package (`bif`, `xmlbif`, `genie`, `hugin`,
`netica`) that defines a `vendor.Format`. Its parser gives a `parsed.ParsedNetwork`, which `reading` checks and turns
into a model. Its writer takes a network that `writing` has translated into what the format can hold.
"""
