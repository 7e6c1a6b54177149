"""SIGKILL a writer 50 times, every other time as it flushes an index, and look for losses."""

import random
import tempfile

from tqdm import trange

from tests.benchmarks.harness import arguments
from tests.crashes import kill_writer, lost


def main():
    kills = 6 if arguments(__doc__).parse_args().quick else 50
    rng, acknowledged, losses = random.Random(0), [], 0
    with tempfile.TemporaryDirectory() as folder:
        for n in trange(kills, unit="kill"):
            acknowledged += kill_writer(folder, n, rng.uniform(0, 0.5) if n % 2 else None)
            losses += lost(folder, acknowledged)
    print(f"{kills} kills, {3 * len(acknowledged)} acknowledged writes, {losses} lost or doubled")
    raise SystemExit(bool(losses))


if __name__ == "__main__":
    main()
