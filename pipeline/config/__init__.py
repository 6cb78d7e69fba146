"""What the user asked for: the config file, and the options that override it."""
