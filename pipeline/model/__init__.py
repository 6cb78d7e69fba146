"""What the stages hand on: types, rows, assets, shards and findings."""
