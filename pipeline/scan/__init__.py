"""Stage 1: manifests, a folder of media or a `source` hook become rows that know their place."""
