"""The work folder, its checkpoints, and writing files durably."""
