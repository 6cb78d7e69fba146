"""Where a release goes: a repo on the Hub, or a folder."""
