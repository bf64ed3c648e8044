"""Other tools' formats. No library reads these at double precision from the files that people really have."""
