"""`python -m benchmarks [NAME...] [--quick]` runs the benchmarks, each in a process of its own.

`python -m benchmarks.NAME --help` tells how to run a part of one.
"""

import argparse
import subprocess
import sys
from pathlib import Path

NAMES = sorted(
    path.stem
    for path in Path(__file__).parent.glob("[a-z]*.py")
    if "def main(quick" in path.read_text("utf-8")
)

parser = argparse.ArgumentParser(description="Run nothing else meanwhile: some of these measure time.")
parser.add_argument("names", nargs="*", metavar="NAME", help=f"all of {', '.join(NAMES)}, unless given")
parser.add_argument("--quick", action="store_true", help="small and rough, and leaves the docs alone")
options = parser.parse_args()
if unknown := set(options.names) - set(NAMES):
    parser.error(f"there is no benchmark {', '.join(unknown)}")
for name in options.names or NAMES:
    subprocess.run([sys.executable, "-m", f"benchmarks.{name}", *["--quick"] * options.quick], check=True)
