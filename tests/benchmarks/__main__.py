"""Run every benchmark, one at a time and each in a process of its own."""

import subprocess
import sys

from tests.benchmarks.harness import arguments

QUALITY = ("recall", "documents", "agent_loops", "extraction", "edited_files")
SPEED = (
    "latency",
    "compress_speed",
    "first_token",
    "graph_growth",
    "checkpoints",
    "kills",
    "proxy",
)

arguments(__doc__).parse_args()
failed = []
for n, name in enumerate(QUALITY + SPEED, 1):
    print(f"\n## {name} ({n} of {len(QUALITY + SPEED)})", flush=True)
    if subprocess.call([sys.executable, "-m", f"tests.benchmarks.{name}", *sys.argv[1:]]):
        failed.append(name)
sys.exit(f"Failed: {', '.join(failed)}" if failed else 0)
