from argparse import ArgumentParser
from typing import Any

from mpr_site.management.base import MprCommand, add_flags
from reflection import llm


class Command(MprCommand):
    help = "Try the model that MPR_MODEL names with one small request, and give the cause if that fails."

    def add_arguments(self, parser: ArgumentParser) -> None:
        add_flags(parser, "json")

    def run(self, **options: Any) -> None:
        probe = llm.probe()
        text = f"{probe.model} works. It answered in {probe.seconds:.1f} seconds"
        text += f", with {probe.reply_tokens:,} tokens." if probe.reply_tokens else "."
        if probe.left_out:
            text += f"\nIts endpoint rejects {', '.join(probe.left_out)}, which requests will leave out."
        self.report(probe, text)
