"""The standard layouts of a dataset's folder, which the config calls formats. One module each."""
