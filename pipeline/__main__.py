"""The entry point of the `shardship` command."""

from pipeline.cli import main

main()
