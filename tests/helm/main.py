"""Runs the named scenarios, or all of them, and counts their checks."""

import os
import shutil
import signal
import sys
import traceback

import report
import scenario_chart
import scenario_defaults
import scenario_external
import scenario_operator
import scenario_released
import scenario_tls
from bed import Bed
from commands import WARMPOD
from images import load_images

SCENARIOS = {
    "chart": scenario_chart.run,
    "defaults": scenario_defaults.run,
    "tls": scenario_tls.run,
    "external": scenario_external.run,
    "released": scenario_released.run,
    "operator": scenario_operator.run,
}


def main():
    names = sys.argv[1:] or list(SCENARIOS)
    if not set(names) <= set(SCENARIOS):
        sys.exit(f"the scenarios are: {', '.join(SCENARIOS)}")
    if "CLUSTER_POSTGRES" not in os.environ:
        sys.exit("run this inside the local cluster: deploy/local/cluster exec tests/helm/run")
    for program in ("helm", "docker-registry", "grpcurl"):
        if not shutil.which(program):
            sys.exit(f"{program} is missing: run deploy/local/install test helm")
    if not WARMPOD.exists():
        sys.exit(f"{WARMPOD} is missing: build it, or set WARMPOD_BIN_DIR")
    signal.signal(signal.SIGTERM, lambda *_: sys.exit("terminated"))

    load_images()
    for name in names:
        print(f"# {name}")
        try:
            with Bed() as bed:
                SCENARIOS[name](bed)
        except Exception:
            report.record(f"the scenario '{name}' runs to its end", traceback.format_exc())
    sys.exit(report.summary())


if __name__ == "__main__":
    main()
