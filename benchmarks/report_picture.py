"""Remakes the README's picture from a report: `python -m benchmarks.report_picture [REPORT]`.

The picture is of the simulated example, after `make run`. It needs Chromium on PATH.
"""

import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from PIL import Image

from benchmarks.publish import DOCS

PICTURE = DOCS / "images" / "report.png"
SIZE, SCALE = (1040, 1142), 1.5


def chromium(profile: Path) -> list[str] | None:
    """The command for a headless browser that contacts nobody; None if there is no Chromium."""
    program = shutil.which("chromium") or shutil.which("chromium-browser")
    if program is None:
        return None
    as_root = hasattr(os, "geteuid") and os.geteuid() == 0
    return [
        program,
        "--headless",
        "--disable-gpu",
        "--disable-quic",
        "--no-first-run",
        "--disable-background-networking",
        "--disable-component-update",
        "--disable-sync",
        f"--user-data-dir={profile}",
        *(["--no-sandbox"] if as_root else []),
    ]


def photograph(report: Path) -> None:
    if not report.is_file():
        raise SystemExit(f"There is no {report}. Run `make run` first, or name a report.")
    with tempfile.TemporaryDirectory() as folder:
        browser, shot = chromium(Path(folder) / "profile"), Path(folder) / "shot.png"
        if browser is None:
            raise SystemExit("Chromium is not on PATH.")
        window = [f"--window-size={SIZE[0]},{SIZE[1]}", f"--force-device-scale-factor={SCALE}"]
        command = [*browser, *window, "--hide-scrollbars", f"--screenshot={shot}", report.resolve().as_uri()]
        subprocess.run(command, check=True, capture_output=True)
        with Image.open(shot) as picture:
            picture.convert("RGB").quantize(256, Image.Quantize.MAXCOVERAGE).save(PICTURE, optimize=True)
    print(f"Wrote {PICTURE} ({PICTURE.stat().st_size // 1000} KB).")


if __name__ == "__main__":
    photograph(Path(sys.argv[1] if len(sys.argv) > 1 else "reports/report.html"))
