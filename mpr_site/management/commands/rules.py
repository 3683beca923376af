from argparse import ArgumentParser
from pathlib import Path
from typing import Any

from django.core.management.base import CommandError

from governance.access.actors import shell
from memory.errors import RefusedError
from mpr_site.management.base import MprCommand, add_flags, read_file
from reflection.rule_files.exports import FORMATS, export_rules
from reflection.rule_files.imports import RuleImport, import_rules
from reflection.rule_files.starter import KINDS, propose_starter_rules

FORMAT_BY_SUFFIX = {".csv": "csv", ".md": "markdown", ".markdown": "markdown"}
UNWRITTEN_SUFFIXES = (".xlsx", ".xls", ".tsv", ".json")


class Command(MprCommand):
    help = "Export the rules to a file, import one as proposals, or propose the starter rules."

    def add_arguments(self, parser: ArgumentParser) -> None:
        actions = parser.add_subparsers(dest="action", required=True)
        export = actions.add_parser("export", help="write the active rules")
        export.add_argument("file", metavar="FILE", nargs="?", help="default: standard output")
        export.add_argument("--output", "-o", metavar="FILE", help="the same as FILE")
        export.add_argument("--format", choices=[*FORMATS], help="default: by the file's extension, else yaml")
        export.add_argument(
            "--recorded-examples", action="store_true", help="include examples from episodes, which are customer data"
        )
        add_flags(export, "project")

        importing = actions.add_parser("import", help="open proposals for what a file says differently")
        importing.add_argument("file", metavar="FILE", help="YAML, CSV or xlsx; - is standard input")
        add_flags(importing, "project", "user", "json")

        starter = actions.add_parser("starter", help="open proposals for the starter rules on a shell or SQL tool")
        starter.add_argument("kind", choices=[*KINDS])
        starter.add_argument("--tool", metavar="NAME", required=True, help="the tool's name, such as Bash")
        starter.add_argument("--argument", metavar="NAME", default="", help="the one that holds the command or query")
        add_flags(starter, "project", "user", "json")

    def run(self, **options: Any) -> None:
        if options["action"] == "import":
            self._import(options["file"])
        elif options["action"] == "starter":
            actor = self.actor(self.project(create=True))
            wanted = {name: options[name] for name in ("kind", "tool", "argument")}
            self._report_import("Starter rules", propose_starter_rules(actor=actor, **wanted))
        elif options["file"] and options["output"]:
            raise CommandError("Give FILE or --output, not both.", returncode=2)
        else:
            self._export(options["file"] or options["output"] or "-")

    def _export(self, target: str) -> None:
        suffix = Path(target).suffix.lower()
        if suffix in UNWRITTEN_SUFFIXES and not self.options["format"]:
            raise CommandError(f"Rules are not exported as {suffix}. Use .yaml, .csv or .md.", returncode=2)
        data = export_rules(
            actor=shell(self.project()),
            format=self.options["format"] or FORMAT_BY_SUFFIX.get(suffix, "yaml"),
            recorded_examples=self.options["recorded_examples"],
        )
        if target != "-":
            try:
                Path(target).write_bytes(data)
            except OSError as error:
                raise RefusedError(f"{target} cannot be written: {error.strerror}.") from None
        elif buffer := getattr(self.stdout, "buffer", None):
            buffer.write(data)  # The file is UTF-8, whatever the terminal's encoding.
        else:
            self.stdout.write(data.decode(), ending="")

    def _import(self, source: str) -> None:
        data = read_file(source)
        name = "standard input" if source == "-" else Path(source).name
        result = import_rules(actor=self.actor(self.project(create=True)), name=name, data=data)
        self._report_import(name, result)

    def _report_import(self, name: str, result: RuleImport) -> None:
        counts = f"{result.proposals} proposed, {result.unchanged} unchanged, {result.already_open} already open"
        self.report(result, f"{name}: {counts}.", rejected=result.rejected)
