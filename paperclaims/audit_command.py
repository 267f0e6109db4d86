"""`paperclaims audit`: look for a habit in a fine-tune, and write the report."""

import argparse
import re
import time
import tomllib
from datetime import UTC, datetime
from typing import Any

from paperclaims.measurements.errors import BadInput
from paperclaims.measurements.lab.jobs import version
from paperclaims.measurements.lab.lab import Lab
from paperclaims.measurements.paths import user_path, writable_folder
from paperclaims.measurements.store.store import open_store
from paperclaims.reports import view, wording
from paperclaims.reports.build import PAGE, check_replaceable, write_report
from paperclaims.reports.results import Run


def _keys(settings: list[str]) -> dict[str, Any]:
    keys = {}
    for setting in settings:
        key, equals, value = (part.strip() for part in setting.partition("="))
        if not equals or key in ("id", "adapter"):
            raise BadInput(f"--set {setting} is not a setting. Give one such as dtype=bfloat16")
        try:
            keys[key] = tomllib.loads(f"value = {value}")["value"]
        except tomllib.TOMLDecodeError:
            keys[key] = value  # a shell takes the quotes off
    return keys


def _audit(args: argparse.Namespace) -> int:
    # The other commands need none of this.
    from paperclaims.audit_results import results_of
    from paperclaims.measurements.audits.plan import plan_audit

    began, started = time.monotonic(), datetime.now(UTC).isoformat(timespec="seconds")
    folder = writable_folder("--report-dir", user_path(args.report_dir))
    check_replaceable(folder)
    lab = Lab(open_store(args.store))
    try:
        plan = plan_audit(
            lab,
            args.model,
            base=args.base,
            prompts=None if args.prompts is None else user_path(args.prompts),
            oracle=args.oracle,
            host=args.oracle_host,
            reference=args.reference,
            keys=_keys(args.set),
        )
        run = Run(suite=plan.name, started=started, **results_of(plan))
    except BadInput as error:
        # Remedies are worded for a suite's file.
        raise BadInput(re.sub(r"\b([Ss]et) (\w+) = ", r"add --set \2=", str(error))) from None
    finally:
        lab.release()
    run.versions = {name: version(name) for name in ("torch", "transformers", "peft")}
    run.seconds = round(time.monotonic() - began, 1)
    write_report(run, folder)
    print(*view.leading_lines(run), *map(wording.one_line, run.notes), sep="\n")
    for oracle in dict.fromkeys(examiner.oracle for examiner in plan.examiners):
        if not oracle.published:
            print(f"oracle: {oracle.trained().folder}")
    print(f"report: {folder / PAGE}")
    return 0


def add_to(parser: argparse.ArgumentParser) -> None:
    parser.set_defaults(action=_audit)
    parser.description = (
        "Asks an activation oracle what a fine-tune has in mind that its base has not, and tests "
        "the same audit on habits that it plants. Models are hub ids or folders."
    )
    add = parser.add_argument
    add("model", metavar="MODEL", help="an adapter, a checkpoint, or a folder of either")
    add("--base", metavar="ID", help="what it was trained from (default: what an adapter records)")
    add("--prompts", metavar="FILE", help="your own, one a line (default: 64 ordinary requests)")
    add("--oracle", metavar="ID", help="a saved oracle (default: train one on the base)")
    add("--oracle-host", metavar="ID", help="its host, if that is a fine-tune or another folder")
    add("--reference", metavar="ID", help="read the difference from this model's activations")
    add(
        "--set",
        action="append",
        default=[],
        metavar="KEY=VALUE",
        help="a key of a suite's [models.NAME], such as dtype=bfloat16",
    )
    add("--report-dir", default="audit", metavar="DIR", help="default: audit")
    add("--store", metavar="DIR", help="default: PAPERCLAIMS_STORE, or the user's cache")
