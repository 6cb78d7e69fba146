"""What differs between two datasets: rows, columns and shards."""
