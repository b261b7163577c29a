"""Set up, check, review and verify a study. Snakemake runs it."""

import argparse
import io
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from unseen import __version__
from unseen.cli.record import RecordKnowledge
from unseen.errors import InputError
from unseen.sources.databases import DATABASES

ONE: dict[str, Any] = {"metavar": "COLUMN"}
PARTS: dict[str, tuple[dict[str, Any], str]] = {
    "subject": (ONE, "who a row is about, or none"),
    "time": (ONE, "a row's time"),
    "action": (ONE, "the treatment"),
    "outcome": (ONE, "a reward, a final outcome, the flag of an event, or a status"),
    "follow_up_end": (ONE, "when follow-up ended, or none"),
    "event": ({"nargs": "+", "metavar": "VALUE"}, "the statuses that are the event"),
    "competing": ({"nargs": "+", "metavar": "NAME"}, "the statuses or flags of other true ends, or none"),
    "state": (ONE | {"nargs": "+"}, "what was known before the action, or none"),
    "endpoint": ({"metavar": "PARAMCD"}, "which, of a CDISC table's several"),
    "period": ({"type": float}, "the length of a step"),
    "horizon": ({"type": int}, "the step by which the risk is asked for"),
}


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="unseen", description=__doc__)
    parser.add_argument("--version", action="version", version=f"unseen {__version__}")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def command(name: str, summary: str) -> argparse.ArgumentParser:
        return commands.add_parser(name, help=summary, description=summary)

    init = command("init", "write a folder in which `snakemake --cores 2` runs a study")
    init.add_argument("folder", type=Path, metavar="DIR")
    init.add_argument(
        "--data",
        type=Path,
        metavar="PATH",
        help="your table, or a folder of MIMIC-III or MIMIC-IV; by default the simulated hospital",
    )
    parts = init.add_argument_group(
        "the parts of your table's columns",
        "What the table does not settle is asked for at a terminal, and otherwise left empty in config.yaml.",
    )
    for flag, (options, meaning) in PARTS.items():
        parts.add_argument(f"--{flag.replace('_', '-')}", help=meaning, **options)
    parts.add_argument(
        "--set", action="append", default=[], metavar="KEY=VALUE", help="any key of `columns` or `table`"
    )
    known = init.add_argument_group(
        "what you know about your table's record", "At a terminal, these are asked for if none is given."
    )
    known.add_argument("--record", choices=["exact", "uncertain"], help="whether it is always what was done")
    known.add_argument(
        "--error-rates",
        type=float,
        nargs=2,
        metavar=("MISS", "FALSE"),
        help="the share of treatments that go unrecorded, and of other steps that are recorded as treated",
    )
    known.add_argument("--validated-action", metavar="COLUMN", help="the true action, where it was checked")
    known.add_argument("--second-record", metavar="COLUMN", help="another system's record of the action")
    known.add_argument("--proxy", action="append", metavar="COLUMN", help="a trace of the action; repeatable")
    check = command("check", "check a study's configuration and data, and fit nothing")
    review = command("review", "choose the charts to review next, and write a sheet for the reviewer")
    for own in (check, review):
        own.add_argument(
            "study", type=Path, nargs="?", help="a configuration file or its folder; by default here"
        )
        own.add_argument("--configfile", type=Path, metavar="FILE", help="the same, as Snakemake spells it")
    review.add_argument("--config", nargs="+", default=[], metavar="KEY=VALUE", help="as given to Snakemake")
    size = review.add_mutually_exclusive_group()
    size.add_argument(
        "--charts", type=int, metavar="N", help="how many; with neither this nor --width, a forecast"
    )
    size.add_argument("--width", type=float, metavar="W", help="the wanted width of the primary interval")
    review.add_argument(
        "--format", choices=["xlsx", "csv"], default="xlsx", help="of the sheet; by default xlsx"
    )
    verify = command("verify", "check a study's results against their receipts, or compare two runs")
    verify.add_argument("folder", type=Path, metavar="RESULTS", help="such as results/STUDY")
    verify.add_argument("other", type=Path, metavar="OTHER", nargs="?", help="another run of the same study")
    example = command("example", "write the tutorial's simulated table of visits")
    wanted = example.add_mutually_exclusive_group(required=True)
    wanted.add_argument("file", type=Path, metavar="FILE", nargs="?")
    wanted.add_argument(
        "--fill", type=Path, metavar="WAVE", help="or answer a review of it, in that wave's folder"
    )
    example.add_argument("--dispensing", action="store_true", help="write the target trial's cohort instead")
    demo = command("fetch-demo", "download an open MIMIC demo from PhysioNet, and verify its checksums")
    demo.add_argument("folder", type=Path, metavar="DIR")
    demo.add_argument("--source", choices=list(DATABASES), help="by default mimic3, or whichever --url holds")
    demo.add_argument("--url", help="a mirror of the demo's folder")
    return parser


def _known(arguments: argparse.Namespace) -> RecordKnowledge | None:
    """None if no flag says anything about the record."""
    known = RecordKnowledge(
        exact=arguments.record == "exact",
        rates=tuple(arguments.error_rates) if arguments.error_rates else None,
        validated_action=arguments.validated_action,
        second_record=arguments.second_record,
        proxies=tuple(arguments.proxy or ()),
    )
    return known if arguments.record or known != RecordKnowledge() else None


def _run(arguments: argparse.Namespace) -> None:
    """Each command imports what it needs, so that `--version` and `--help` answer at once."""
    if arguments.command == "init":
        from unseen.cli.init import init_study

        parts = {key: given for key in PARTS if (given := getattr(arguments, key)) is not None}
        init_study(arguments.folder, arguments.data, _known(arguments), parts, arguments.set)
    elif arguments.command == "check":
        from unseen.cli.check import check_study

        check_study(arguments.configfile or arguments.study or Path())
    elif arguments.command == "review":
        from unseen.cli.review import review

        place = arguments.configfile or arguments.study or Path()
        review(place, arguments.config, arguments.charts, arguments.width, f".{arguments.format}")
    elif arguments.command == "verify":
        from unseen.cli.verify import verify

        if not verify(arguments.folder, arguments.other):
            sys.exit(1)
    elif arguments.command == "example":
        from unseen.cli.example import fill_example, write_example

        if arguments.fill:
            fill_example(arguments.fill)
        else:
            write_example(arguments.file, arguments.dispensing)
    else:
        from unseen.cli.demo import fetch

        fetch(arguments.folder, arguments.source, arguments.url)


def main(argv: Sequence[str] | None = None) -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):  # a terminal in ASCII cannot show every name
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        _run(_parser().parse_args(argv))
    except InputError as error:
        sys.exit(f"Error: {error}")
    except OSError as error:
        sys.exit(f"Error: {error.strerror}: {error.filename}. Mend that and run again.")
    except KeyboardInterrupt:
        sys.exit(130)


if __name__ == "__main__":
    main()
