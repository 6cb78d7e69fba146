"""Where work runs: threads, processes or a cluster, and how far it has come."""
