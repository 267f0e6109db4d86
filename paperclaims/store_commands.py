"""`paperclaims store`: list, prune, export and import."""

import argparse
import shutil
from collections.abc import Callable
from datetime import UTC, datetime
from functools import partial

from paperclaims.measurements.errors import BadInput, NotRun
from paperclaims.measurements.paths import user_path, writable_file
from paperclaims.measurements.store import layout
from paperclaims.measurements.store.exchange import (
    entries,
    export_entries,
    import_entries,
    leftovers,
)
from paperclaims.measurements.store.store import Entry, Store, open_store
from paperclaims.reports.files import whole_file


def _chosen(args: argparse.Namespace, *, snapshots: bool = False) -> list[tuple[Store, Entry]]:
    store, now = args.store, datetime.now(UTC)
    return [
        (part, entry)
        for part in (store, store.imported, *[store.partial] * snapshots)
        for entry in entries(part)
        if args.model.casefold() in entry.about.get("model", "").casefold()
        and max((now - entry.made).days, 0) >= args.older_than  # its clock may have been ahead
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
    if damaged := layout.set_aside_in(args.store.damaged):
        print(f"{len(damaged)} damaged entries are set aside in {args.store.damaged}")
    return 0


def _prune(args: argparse.Namespace) -> int:
    found = _chosen(args, snapshots=True) if args.model or args.older_than or args.all else []
    folders = leftovers(args.store) + layout.set_aside_in(args.store.damaged) * args.damaged
    total, kinds = _show(found, args.store), "scratch or damaged" if args.damaged else "scratch"
    if not args.yes:
        print(f"would remove {total}, and {len(folders)} abandoned {kinds} folders: add --yes")
        return 0
    removals = [partial(part.remove, entry.key) for part, entry in found]
    removals += [partial(shutil.rmtree, folder) for folder in folders]
    failures = []
    for remove in removals:
        try:
            remove()
        except (NotRun, OSError) as error:
            failures.append(error)
    if failures:
        raise NotRun(f"{len(failures)} of these {len(removals)} are still there: {failures[0]}")
    print(f"removed {total}, and {len(folders)} abandoned {kinds} folders")
    return 0


def _export(args: argparse.Namespace) -> int:
    found = [entry for _, entry in _chosen(args)]
    if not found:
        raise BadInput(f"{args.store.root} has no entry to export")
    if (file := writable_file("export", user_path(args.file))).exists():
        raise BadInput(f"{args.file} exists. Choose another name")
    with whole_file(file) as draft, draft.open("wb") as target:
        count = export_entries(found, target)
    print(f"exported {count} entries to {args.file}")
    return 0


def _import(args: argparse.Namespace) -> int:
    count = import_entries(user_path(args.file), args.store.imported)
    print(f"imported {count} entries. Run the claims with --replay to use them")
    return 0


def _on_store(action: Callable[[argparse.Namespace], int], args: argparse.Namespace) -> int:
    if (days := getattr(args, "older_than", 0)) < 0:
        raise BadInput(f"--older-than {days} is negative. Give a number of days from 0")
    args.store = open_store(args.store, write=False)
    return action(args)


def add_to(parser: argparse.ArgumentParser) -> None:
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    for name, action, summary in (
        ("list", _list, "show each entry, with its size and folder"),
        ("prune", _prune, "remove entries by model or age, and abandoned scratch folders"),
        ("export", _export, "write entries to a zip file"),
        ("import", _import, "add the entries of such a file, for use with --replay"),
    ):
        command = commands.add_parser(name, help=summary, description=summary)
        command.set_defaults(action=partial(_on_store, action))
        add = command.add_argument
        add("--store", metavar="DIR", help="default: PAPERCLAIMS_STORE, or the user's cache")
        if name in ("export", "import"):
            add("file")
        if name != "import":
            add("--model", default="", metavar="TEXT", help="only models whose id holds this")
            add("--older-than", type=int, default=0, metavar="DAYS")
        if name == "prune":
            add("--all", action="store_true", help="every entry")
            add("--damaged", action="store_true", help="the entries that were set aside")
            add("--yes", action="store_true", help="remove them; without it, only show them")
