"""Write docs/commands.md from the commands' help, and docs/library.md from the docstrings."""

import inspect
import textwrap
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import click

import lshdb
from lshdb.cli import lshdb as root

COMMANDS_OPENING = """# Commands

Results go to standard output: a table on a terminal, otherwise JSON Lines. Progress and the closing summary go to
standard error. `-` is standard input or output. The exit status is 0 for success, 1 if a single `query` found
nothing or `check` found damage, 2 for an error, and 141 if the reader of standard output went away.
"""

LIBRARY_OPENING = """# Library

Every name here is in `lshdb`. The [sketches](sketches.md) and the [crawler calls](crawler.md) have their own pages.

| Keywords | Taken by | Names |
|---|---|---|
| Settings | `**settings` and `**options` | `threshold=0.8`, `recall=0.99`, `shingle="word:5"`, `kind="text"`, `bands`, `rows`, `seed=1` |
| Running | `**options` | `workers`, `memory="1G"`, `progress=False` |
| Reading | `**options` of calls on files | `field="text"`, `id_field="id"`, `within`, `format`, `skip_bad=False`, `client`, `work_folder`; with `against` also `against_field`, `against_id_field` |

They mean what the [options of the same names](commands.md) do.
"""  # noqa: E501


def _options(command: click.Command, context: click.Context) -> list[tuple[str, str]]:
    records = (parameter.get_help_record(context) for parameter in command.params)
    return [(record[0], " ".join(record[1].split())) for record in records if record and record[1]]


def _table(options: list[tuple[str, str]]) -> str:
    cells = [(name.replace("|", "\\|"), meaning.replace("|", "\\|")) for name, meaning in options]
    return "| Option | Meaning |\n|---|---|\n" + "".join(f"| `{name}` | {meaning} |\n" for name, meaning in cells)


def _leaves(command: click.Command, context: click.Context) -> Iterator[tuple[click.Command, click.Context]]:
    if isinstance(command, click.Group):
        for name, inner in command.commands.items():
            yield from _leaves(inner, click.Context(inner, context, name))
    else:
        yield command, context


def commands() -> str:
    leaves = list(_leaves(root, click.Context(root, info_name="lshdb")))
    everything = [option for leaf in leaves for option in _options(*leaf)]
    common = [option for option in dict.fromkeys(everything) if everything.count(option) > 3]
    sections = [COMMANDS_OPENING, "## Common options\n", _table(common)]
    for command, context in leaves:
        prose, _, examples = inspect.cleandoc(command.help or "").partition("\b")
        usage = " ".join([context.command_path, *command.collect_usage_pieces(context)[1:]])
        options = _options(command, context)
        sections += [f"## `{usage}`\n", prose.strip() + "\n"]
        if examples:
            sections.append(f"```text\n{textwrap.dedent(examples).strip()}\n```\n")
        if own := [option for option in options if option not in common]:
            sections.append(_table(own))
        if shared := [f"`{name.split()[0].rstrip(',')}`" for name, meaning in options if (name, meaning) in common]:
            sections.append(f"Also {', '.join(shared)}.\n")
    return "\n".join(sections)


def _call(name: str, function: Any) -> str:
    signature = inspect.signature(function)
    parameters = [one.replace(annotation=one.empty) for one in signature.parameters.values() if one.name != "self"]
    return f"{name}{signature.replace(parameters=parameters, return_annotation=signature.empty)}"


def _entry(name: str, value: Any) -> str:
    """A list item: the call or the fields, then the docstring."""
    if inspect.isclass(value):
        fields = getattr(value, "_fields", None) or getattr(value, "__dataclass_fields__", None)
        head = f"{name}({', '.join(fields)})" if fields else name
    else:
        head = _call(name, value) if callable(value) else name
    doc = " ".join((value.__doc__ or "").split())
    return f"- `{head}`" + ("" if not doc or doc.startswith(f"{name}(") else f"  \n  {doc}") + "\n"


def library() -> str:
    public = {name: getattr(lshdb, name) for name in lshdb.__all__}
    errors = {name: value for name, value in public.items() if inspect.isclass(value) and issubclass(value, Exception)}
    groups = {
        "Functions": {name: value for name, value in public.items() if not inspect.isclass(value)},
        "Index": {
            f"db.{name}": value
            for kind in lshdb.Index.__mro__
            for name, value in vars(kind).items()
            if not name.startswith("_")
        },
        "Results": {name: value for name, value in public.items() if inspect.isclass(value) and name not in errors},
        "Errors": errors,
    }
    del groups["Results"]["Index"]
    sections = [f"## {title}\n\n" + "".join(map(_entry, group, group.values())) for title, group in groups.items()]
    return "\n".join([LIBRARY_OPENING, *sections])


PAGES = {"commands.md": commands, "library.md": library}

if __name__ == "__main__":
    for page, text in PAGES.items():
        (Path(__file__).parent.parent / "docs" / page).write_text(text())
