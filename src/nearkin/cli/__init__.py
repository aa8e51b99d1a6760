"""The `nearkin` command."""

from nearkin.cli.app import main as main
