"""Manifests in their formats, read as a stream of rows with their line numbers."""
