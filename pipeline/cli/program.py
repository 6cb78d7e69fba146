"""The `shardship` program, made of the verbs in the modules beside this one."""

from __future__ import annotations

import click

from ..version import __version__
from . import local, published, publishing
from .exits import Program


@click.group(
    cls=Program,
    commands=[*local.VERBS, *publishing.VERBS, *published.VERBS],
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
@click.version_option(__version__, prog_name="shardship")
def main() -> None:
    """Publish a manifest and the files it names as a Hugging Face dataset.

    \b
      shardship init photos
      shardship diff photos --repo acme/photos
      shardship upload photos --repo acme/photos

    CONFIG is a YAML file, or a folder that holds shardship.yaml.
    """
