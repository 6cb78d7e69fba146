"""Stage 3: resolved rows become Parquet shards. A shard is a pure function of its plan."""
