"""Other tools' formats. docs/formats.md says why no library reads them for us."""
