"""The page as headless Chromium lays it out, on screen and in print."""

import json
import re
import shutil
import subprocess
from html import escape, unescape

import pytest

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
pytestmark = pytest.mark.skipif(CHROMIUM is None, reason="Chromium is not installed")

SCREENS = {"desktop": (1280, 720), "phone": (375, 667)}
MEASURE = """
addEventListener("load", () => {
  const found = {};
  for (const frame of document.querySelectorAll("iframe")) {
    const page = frame.contentDocument, all = (selector) => [...page.querySelectorAll(selector)];
    const box = (node) => node.getBoundingClientRect();
    found[frame.id] = {
      overflow: page.documentElement.scrollWidth - page.documentElement.clientWidth,
      verdict_bottom: box(page.getElementById("verdict")).bottom,
      figure_bottom: box(page.querySelector("svg")).bottom,
      confounder_bottom: box(page.getElementById("confounder")).bottom,
      scripts: page.scripts.length,
      requests: frame.contentWindow.performance.getEntriesByType("resource").length,
      smallest_figure: Math.min(...all("svg").map((svg) => box(svg).height)),
      cut_off: all("svg text").filter((text) => {
        const inner = box(text), outer = box(text.ownerSVGElement);
        return Math.max(outer.left - inner.left, inner.right - outer.right, inner.bottom - outer.bottom) > 1;
      }).map((text) => text.textContent),
    };
  }
  document.body.textContent = JSON.stringify(found);
});
"""


def chromium(folder, *arguments):
    offline = ["--host-resolver-rules=MAP * ~NOTFOUND", "--disable-background-networking", "--no-first-run"]
    command = [CHROMIUM, "--headless", "--no-sandbox", "--disable-gpu", f"--user-data-dir={folder}", *offline]
    return subprocess.run(
        [*command, *arguments], capture_output=True, text=True, timeout=180, check=True
    ).stdout


@pytest.fixture(scope="module")
def layout(full_page, tmp_path_factory):
    """The page allows no script, so a parent page holds it in frames and measures it from outside."""
    folder = tmp_path_factory.mktemp("browser")
    frames = "".join(
        f'<iframe id="{name}" width="{width}" height="{height}" srcdoc="{escape(full_page.html)}"></iframe>'
        for name, (width, height) in SCREENS.items()
    )
    parent = folder / "parent.html"
    parent.write_text(f'<!DOCTYPE html><meta charset="utf-8"><script>{MEASURE}</script>{frames}', "utf-8")
    dumped = chromium(folder, "--dump-dom", parent.as_uri())
    return json.loads(unescape(re.search("<body>(.*)</body>", dumped, re.S)[1]))


@pytest.mark.parametrize("screen", SCREENS)
def test_the_verdict_is_on_the_first_screen(layout, screen):
    assert 0 < layout[screen]["verdict_bottom"] < SCREENS[screen][1]


def test_the_first_figure_and_the_confounder_are_on_a_desktops_first_screen(layout):
    assert layout["desktop"]["figure_bottom"] < layout["desktop"]["confounder_bottom"] < SCREENS["desktop"][1]


@pytest.mark.parametrize("screen", SCREENS)
def test_nothing_overflows_runs_or_loads(layout, screen):
    found = layout[screen]
    assert (found["overflow"], found["scripts"], found["requests"], found["cut_off"]) == (0, 0, 0, [])
    assert found["smallest_figure"] > 80


def test_the_page_prints_on_about_five_pages_and_its_appendix_on_request(full_page, tmp_path):
    chromium(tmp_path, f"--print-to-pdf={tmp_path / 'report.pdf'}", full_page.path.as_uri())
    opened = tmp_path / "opened.html"
    opened.write_text(full_page.html.replace('type="checkbox"', 'type="checkbox" checked'), "utf-8")
    chromium(tmp_path, f"--print-to-pdf={tmp_path / 'opened.pdf'}", opened.as_uri())
    folded, whole = (
        len(re.findall(rb"/Type /Page\b", own.read_bytes()))
        for own in (tmp_path / "report.pdf", tmp_path / "opened.pdf")
    )
    assert 3 <= folded <= 6 and 10 <= whole <= 35
