"""The commands. Only these know the order of the stages."""
