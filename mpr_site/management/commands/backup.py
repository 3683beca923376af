from argparse import ArgumentParser
from pathlib import Path
from typing import Any

from mpr_site.database.backups import write_backup
from mpr_site.management.base import MprCommand, add_flags


class Command(MprCommand):
    help = "Write the whole site to one file, while it runs."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("file", type=Path, metavar="FILE")
        add_flags(parser, "json")

    def run(self, *, file: Path, **options: Any) -> None:
        write_backup(file)
        size = file.stat().st_size
        self.report({"file": str(file), "bytes": size}, f"Wrote {file} ({size:,} bytes).")
