"""Stage 2: rows become the rows to publish, with their assets located and one schema for all."""
