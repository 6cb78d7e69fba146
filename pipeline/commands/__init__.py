"""The commands. Each is a function of the Python API, which the command line calls too."""
