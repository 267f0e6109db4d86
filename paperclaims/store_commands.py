"""`paperclaims store`: list, prune, export and import."""

import argparse
import shutil
from datetime import UTC, datetime
from pathlib import Path

from paperclaims.measurements.errors import BadInput
from paperclaims.measurements.store.exchange import (
    entries,
    export_entries,
    import_entries,
    leftovers,
)
from paperclaims.measurements.store.store import Entry, Store, default_store
from paperclaims.reports.files import whole_file


def _chosen(args: argparse.Namespace, *, snapshots: bool = False) -> list[tuple[Store, Entry]]:
    store, now = args.store, datetime.now(UTC)
    return [
        (part, entry)
        for part in (store, store.imported, *[store.partial] * snapshots)
        for entry in entries(part)
        if args.model.casefold() in entry.about.get("model", "").casefold()
        and (now - datetime.fromisoformat(entry.about["made"])).days >= args.older_than
    ]


def _line(part: Store, entry: Entry, store: Store) -> str:
    about = entry.about
    what = " ".join(
        str(about[name]) for name in ("kind", "name", "model", "dtype", "device") if name in about
    )
    origin = " (imported)" if part.root == store.imported.root else ""
    return f"{about['made'][:10]} {entry.size / 1e6:8.1f} MB  {what}{origin}  {entry.folder}"


def _show(found: list[tuple[Store, Entry]], store: Store) -> str:
    for line in sorted(_line(part, entry, store) for part, entry in found):
        print(line)
    return f"{len(found)} entries, {sum(entry.size for _, entry in found) / 1e6:.1f} MB"


def _list(args: argparse.Namespace) -> int:
    print(f"{_show(_chosen(args, snapshots=True), args.store)} in {args.store.root}")
    return 0


def _prune(args: argparse.Namespace) -> int:
    found = _chosen(args, snapshots=True) if args.model or args.older_than or args.all else []
    total, scratch = _show(found, args.store), leftovers(args.store)
    if not args.yes:
        print(f"would remove {total}, and {len(scratch)} abandoned scratch folders: add --yes")
        return 0
    for part, entry in found:
        part.remove(entry.key)
    for folder in scratch:
        shutil.rmtree(folder, ignore_errors=True)
    print(f"removed {total}, and {len(scratch)} abandoned scratch folders")
    return 0


def _export(args: argparse.Namespace) -> int:
    found = [entry for _, entry in _chosen(args)]
    if not found:
        raise BadInput(f"{args.store.root} has no entry to export")
    if args.file.exists():
        raise BadInput(f"{args.file} exists. Choose another name")
    with whole_file(args.file) as draft, draft.open("wb") as target:
        count = export_entries(found, target)
    print(f"exported {count} entries to {args.file}")
    return 0


def _import(args: argparse.Namespace) -> int:
    count = import_entries(args.file, args.store.imported)
    print(f"imported {count} entries. Run the claims with --replay to use them")
    return 0


def add_to(parser: argparse.ArgumentParser) -> None:
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    for name, action, summary in (
        ("list", _list, "show each entry, with its size and folder"),
        ("prune", _prune, "remove entries by model or age, and abandoned scratch folders"),
        ("export", _export, "write entries to a zip file"),
        ("import", _import, "add the entries of such a file, for use with --replay"),
    ):
        command = commands.add_parser(name, help=summary, description=summary)
        command.set_defaults(action=action)
        add = command.add_argument
        add(
            "--store",
            type=lambda path: Store(Path(path).expanduser()),
            default=default_store(),
            metavar="DIR",
        )
        if name in ("export", "import"):
            add("file", type=Path)
        if name != "import":
            add("--model", default="", metavar="TEXT", help="only models whose id holds this")
            add("--older-than", type=int, default=0, metavar="DAYS")
        if name == "prune":
            add("--all", action="store_true", help="every entry")
            add("--yes", action="store_true", help="remove them; without it, only show them")
