"""The entry point of the `shardship` command."""

from .cli import main

main()
