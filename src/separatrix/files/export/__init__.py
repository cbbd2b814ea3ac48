"""Models out, for use without Python: one format a file."""
