"""The pages as headless Chromium lays them out."""

import html
import json
import re
import subprocess
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from benchmarks.report_picture import chromium

pytestmark = pytest.mark.servers

SHOWN = ("promoted", "rejected", "blocked", "no_overlap", "many_arms", "awkward")
PHONE, DESKTOP = (360, 800), (1280, 720)

# A window cannot be as narrow as a phone, but a frame can. The report itself runs no script.
MEASURE = """<script>onload = () => {
  const measured = {};
  for (const frame of document.querySelectorAll("iframe")) {
    const page = frame.contentDocument, all = selector => [...page.querySelectorAll(selector)];
    const box = element => element.getBoundingClientRect();
    all("details").forEach(details => details.open = true);
    measured[frame.name] = {
      sideways: page.documentElement.scrollWidth - page.documentElement.clientWidth,
      scrolling_tables: all(".scroll").filter(table => table.scrollWidth > table.clientWidth).length,
      next_step: box(page.querySelector(".next p")).top,
      chart_type: all("svg text").map(
        text => parseFloat(getComputedStyle(text).fontSize) * text.ownerSVGElement.getScreenCTM().a
      ),
      clipped: all("svg text").filter(text => {
        const [inner, outer] = [box(text), box(text.ownerSVGElement)];
        return inner.left < outer.left - 1 || inner.right > outer.right + 1;
      }).map(text => text.textContent),
    };
  }
  document.body.textContent = JSON.stringify(measured);
}</script>"""


@pytest.fixture(scope="module")
def visit(pages, tmp_path_factory):
    """One visit to every page at both sizes: what was measured, and the paths that the browser asked for."""
    browser = chromium(tmp_path_factory.mktemp("profile"))
    if browser is None:
        pytest.skip("Chromium is not on PATH")
    frames = (
        f'<iframe name="{name} {width}" src="/{name}" width="{width}" height="{height}"></iframe>'
        for name in SHOWN
        for width, height in (PHONE, DESKTOP)
    )
    served, asked = {"/": "".join(frames) + MEASURE, **{f"/{name}": pages(name) for name in SHOWN}}, set()

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            asked.add(self.path)
            self.send_response(200)
            self.send_header("Content-Type", "text/html")
            self.end_headers()
            self.wfile.write(served.get(self.path, "").encode())

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        command = [*browser, "--dump-dom", f"http://127.0.0.1:{server.server_port}/"]
        try:
            dumped = subprocess.run(
                command, capture_output=True, encoding="utf-8", timeout=180, check=True
            ).stdout
        finally:
            server.shutdown()
    return json.loads(html.unescape(re.search(r"<body>(.*)</body>", dumped, re.DOTALL)[1])), asked


def test_the_pages_ask_for_nothing(visit):
    assert visit[1] - {"/favicon.ico"} == {"/", *(f"/{name}" for name in SHOWN)}


@pytest.mark.parametrize("size", [PHONE, DESKTOP], ids=["phone", "desktop"])
@pytest.mark.parametrize("name", SHOWN)
def test_a_page_fits_the_screen(visit, name, size):
    measured = visit[0][f"{name} {size[0]}"]
    assert measured["sideways"] == 0
    assert measured["next_step"] < size[1]
    assert measured["clipped"] == []
    assert min(measured["chart_type"]) >= 9.5


@pytest.mark.parametrize("name", ["promoted", "rejected", "blocked"])
def test_no_table_scrolls_on_a_desktop(visit, name):
    assert visit[0][f"{name} {DESKTOP[0]}"]["scrolling_tables"] == 0
