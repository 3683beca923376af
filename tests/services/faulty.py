"""The `mpr` command with short leases, and backtests that go wrong in the way that their tool names."""

import os
import re
import signal
import time
from datetime import timedelta

import django

FAULTS = {
    "raises": lambda: int("a customer's card"),
    "dies": lambda: os.kill(os.getpid(), signal.SIGKILL),
    "hangs": lambda: time.sleep(600),
    "freezes": lambda: re.match(r"(a+)+$", "a" * 36 + "b"),
}


def main():
    from governance import backtests
    from governance.models import Backtest
    from memory.jobs import runner
    from mpr_site import cli
    from mpr_site.runtime import workers

    def run_backtest(backtest, healthy=backtests.run_backtest):
        FAULTS.get(backtest.tool, lambda: healthy(backtest))()

    backtests.run_backtest = run_backtest
    Backtest.deadline_seconds = 1
    runner.LEASE = timedelta(seconds=2)
    workers.FROZEN_SECONDS = 4
    cli.main()


if __name__ == "__main__":
    os.environ["DJANGO_SETTINGS_MODULE"] = "mpr_site.settings"
    django.setup()
    main()
