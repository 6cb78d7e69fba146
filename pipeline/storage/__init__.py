"""The files under root, in a local folder or a bucket, and finding them with few probes."""
