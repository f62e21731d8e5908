"""Write docs/commands.md from the commands' own help texts. `make docs` runs this."""

from collections.abc import Iterator
from pathlib import Path

import click

from webfunnel.cli.app import app

PAGE = Path(__file__).with_name("commands.md")
INTRODUCTION = "# Commands\n\nEach section is the output of that command's `--help`. `make docs` generates this page."


def iter_sections(command: click.Command, name: str, parent: click.Context | None = None) -> Iterator[str]:
    """Yield the help of `command` and of its subcommands, as Markdown."""
    context = click.Context(command, parent, name, terminal_width=118, **command.context_settings)
    yield f"## {context.command_path}\n\n```text\n{command.get_help(context)}\n```"
    if isinstance(command, click.Group):
        for child_name in command.list_commands(context):
            if child := command.get_command(context, child_name):
                yield from iter_sections(child, child_name, context)


def render_page() -> str:
    """Return the text of the page."""
    return "\n\n".join([INTRODUCTION, *iter_sections(app, "webfunnel")]) + "\n"


if __name__ == "__main__":
    PAGE.write_text(render_page())
