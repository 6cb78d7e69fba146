"""A writer's rows on disk, and the checks of each `write`."""
