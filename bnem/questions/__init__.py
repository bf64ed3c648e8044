"""Questions put to a fitted model: what is asked, how it is worked out, and how sure the answer is."""
