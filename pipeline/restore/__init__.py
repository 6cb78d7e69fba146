"""From a published dataset back to a folder that publishes it: files, rows and a config."""
