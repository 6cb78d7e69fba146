"""The published format: the card, the index and fingerprints."""
