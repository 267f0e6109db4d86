"""The `paperclaims` command: pytest on the shipped claims, and tools for stores and reports."""

import argparse
import os
import sys
from pathlib import Path

import platformdirs

from paperclaims import audit_command, new, store_commands
from paperclaims.fixtures.discovery import find_papers
from paperclaims.measurements.errors import BadInput, NotRun
from paperclaims.measurements.paths import user_path, writable_folder
from paperclaims.reports.build import PAGE, RESULTS, check_replaceable, write_pages, write_report
from paperclaims.reports.changes import compare_runs
from paperclaims.reports.results import Run, load_run

USAGE_ERROR = 4  # as pytest has it


def _load(typed: str | Path) -> Run:
    try:
        return load_run(user_path(typed))
    except OSError as error:
        raise BadInput(
            f"cannot read {error.filename}: {error.strerror}. Name a results.json, or its folder"
        ) from error
    except ValueError as error:
        raise BadInput(str(error)) from error


def _diff(args: argparse.Namespace) -> int:
    first, second = _load(args.first), _load(args.second)
    moved = compare_runs(first, second)
    for result in moved:
        print(f"{result.key}: {result.change or result.drift}")
    changed = sum(bool(result.change) for result in moved)
    print(f"{changed} differ, of {len({r.key for r in first.results + second.results})} results")
    words = [dict.fromkeys(finding.word for finding in run.findings) for run in (first, second)]
    alone = [
        f"the finding {word!r}: only in the {name} run"
        for name, ours, theirs in (("first", *words), ("second", *words[::-1]))
        for word in ours
        if word not in theirs
    ]
    for line in alone:
        print(line)
    return 1 if changed or alone else 0


def _with_papers(run: Run) -> Run:
    """Format 1 did not describe its papers, so take that from those installed now."""
    reported = {result.paper for result in run.results}
    return run.model_copy(
        update={"papers": {p.id: p.info for p in find_papers() if p.id in reported}}
    )


def _report(args: argparse.Namespace) -> int:
    run, source = _load(args.results), user_path(args.results)
    beside = source if source.is_dir() else source.parent
    folder = user_path(args.report_dir) if args.report_dir else beside
    check_replaceable(writable_folder("--report-dir", folder))
    present = _load(folder) if (folder / RESULTS).exists() else None
    shown = run if run.papers else _with_papers(run)
    is_there = present in (run, shown)
    if present and not is_there and not (args.report_dir and present.started < run.started):
        raise BadInput(
            f"{folder} holds the report of another run, from {present.started}. "
            "Name another folder with --report-dir"
        )
    try:
        (write_pages if is_there else write_report)(shown, folder)
    except OSError as error:
        raise BadInput(
            f"cannot write the report in {folder}: {error.strerror}. "
            "Make room there, or name another folder with --report-dir"
        ) from error
    print(f"report: {folder / PAGE}")
    return 0


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="paperclaims",
        description="With no command, runs the claims: the shipped ones, or the files that you "
        "name. It takes pytest's options, and --suite, --model, --plan, --report-dir, --store and "
        "others that `paperclaims run --help` lists.",
    )
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    commands.add_parser("run", help="run claims (the default)")
    new.add_to(commands.add_parser("new", help="write a small working paper to start from"))
    audit_command.add_to(commands.add_parser("audit", help="look for a habit in a fine-tune"))
    diff = commands.add_parser(
        "diff", help="show what differs between two runs; exit 1 if anything"
    )
    for name in ("first", "second"):
        diff.add_argument(name, help="a results.json, or its folder")
    diff.set_defaults(action=_diff)
    report = commands.add_parser("report", help="build the page and summary from a results.json")
    report.add_argument("results")
    report.add_argument("--report-dir", help="default: beside the results")
    report.set_defaults(action=_report)
    store_commands.add_to(
        commands.add_parser("store", help="list, prune, export or import measurements")
    )
    return parser


def _run_claims(args: list[str]) -> int:
    # An installed package's folder is not ours to write in.
    sys.dont_write_bytecode = True
    os.environ["PYTHONDONTWRITEBYTECODE"] = "1"
    import pytest

    # No settings file: one in the current folder is for the tests of that project.
    fixed = ["-c", os.devnull, "--rootdir=.", "--confcutdir=.", "--strict-markers", "--no-header"]
    plugins = ["-p", "paperclaims", "-p", "paperclaims.launch"]
    cache = platformdirs.user_cache_path("paperclaims") / "pytest"
    settings = ["-o", f"cache_dir={cache}", "-o", "junit_family=xunit1"]
    return int(pytest.main([*fixed, *plugins, *settings, *args]))


def main(argv: list[str] | None = None) -> int:
    args = sys.argv[1:] if argv is None else argv
    if not args or args[0] not in ("new", "audit", "diff", "report", "store", "-h", "--help"):
        return _run_claims(args[1:] if args[:1] == ["run"] else args)
    parsed = _parser().parse_args(args)
    try:
        return int(parsed.action(parsed))
    except (BadInput, NotRun, OSError) as error:
        print(f"paperclaims: {error}", file=sys.stderr)
        return USAGE_ERROR
