"""The parts of query: what is asked, how it is worked out, how sure the answer is, and how it is laid out."""
