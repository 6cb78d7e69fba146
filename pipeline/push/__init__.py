"""Stage 4: what is published and what was built become a release, on the Hub or in a folder."""
