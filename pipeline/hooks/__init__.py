"""Users' `source` and `transform` functions: loading them, and what they are given."""
