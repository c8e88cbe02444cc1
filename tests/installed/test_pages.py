"""Drives the reports and the served page in Chromium."""

import functools
import http.client
import json
import re
import shutil
import subprocess
from pathlib import Path
from xml.etree import ElementTree

import pytest
from playwright.sync_api import expect, sync_playwright

SCRIPT = "<script>alert(1)</script>"
REPORTS = {
    "explain llama-3.1-70b --device h100-sxm --tp 4 --batch 32": {"hierarchy", "roofline", "capacity", "advice"},
    "op gemm --m 64 --n 4096 --k 4096 --device b200": {"hierarchy", "roofline"},
    "fit qwen3-32b --device h200": {"capacity"},
    "sweep qwen3-8b --device l40s,h200 --batch 1,4,16,64": {"front", "per-device", "per-user"},
    "simulate qwen3-8b --device h200 --rate 8 --requests 200": {"requests", "queue", "cache", "throughput"},
    "train qwen3-8b --device h200 --seq 4k --pp 4 --global-batch 8": {"timeline", "memory", "hierarchy", "roofline"},
    "inspect examples/trace.json": {"advice", "kernels", "roofline"},
    "reconcile llama-3.1-8b --device rtx-4090 examples/llama-bench.md": {"times"},
    "check examples/scenario.toml": set(),
    "devices h200": set(),
}
PREFIXES = {"": 1, "n": 1e-9, "u": 1e-6, "m": 1e-3, "k": 1e3, "M": 1e6, "G": 1e9, "T": 1e12, "P": 1e15, "E": 1e18}
PREFIXES |= {"Ki": 2**10, "Mi": 2**20, "Gi": 2**30, "Ti": 2**40}

CLASHES = """() => [...document.querySelectorAll("svg")].filter((svg) => svg.checkVisibility()).flatMap((svg) => {
  const frame = svg.getBoundingClientRect();
  const boxes = [...svg.querySelectorAll("text")].map((text) => [text.textContent, text.getBoundingClientRect()]);
  const meet = (a, b) => a.left < b.right - 1 && b.left < a.right - 1 && a.top < b.bottom - 2 && b.top < a.bottom - 2;
  return boxes.filter(([, box], i) => box.left < frame.left - 1 || box.right > frame.right + 1 ||
                                      boxes.slice(0, i).some(([, other]) => meet(box, other))).map(([name]) => name);
})"""


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"))


@pytest.fixture
def page(browser):
    """It fails the test for an error, a dialog, or a request to anything but its own origin."""
    page = browser.new_page()
    faults, requests = [], []
    page.on("console", lambda message: faults.append(message.text))
    page.on("pageerror", lambda error: faults.append(error))
    page.on("dialog", lambda dialog: (faults.append(dialog.message), dialog.dismiss()))
    page.on("request", lambda request: requests.append(request.url))
    yield page
    own = re.match(r"http://[^/]+/|.*", requests[0]).group()
    assert faults + [url for url in requests if not url.startswith(own)] == []
    page.close()


def open_report(page, command, line, *words):
    command(line + " --out page.html --plots plots", *words)
    page.goto(Path("page.html").resolve().as_uri())


def shown_number(text):
    if text == "<0.1%":
        return pytest.approx(0, abs=5e-4)
    number, unit = re.fullmatch(r"(-?[\d,.]+(?:e[-+]\d+)?) ?(.*)", text).groups()
    factor = 0.01 if unit == "%" else PREFIXES[re.sub(r"(B/s|FLOP/s|FLOP|B|s|x)$", "", unit, count=1)]
    return pytest.approx(float(number.replace(",", "")) * factor, rel=6e-3, abs=6e-3 if unit in ("%", "x") else 0)


def assert_figures_equal(page, answer):
    cells = page.eval_on_selector_all("[data-path]", "all => all.map((td) => [td.dataset.path, td.textContent])")
    for path, text in cells:
        value = functools.reduce(lambda at, key: at[int(key) if isinstance(at, list) else key], path.split("."), answer)
        assert value == shown_number(text), path
    return len(cells)


@pytest.mark.parametrize("line", REPORTS)
def test_a_report_shows_its_json_on_any_screen(line, page, command):
    open_report(page, command, line)
    answer = json.loads(command(line + " --format json"))
    assert assert_figures_equal(page, answer) >= (0 if line.startswith("sweep") else 3)
    if not line.startswith("devices"):
        expect(page.locator("h1")).to_have_text(answer["summary" if line[:5] in ("recon", "check") else "verdict"])
    assert {figure.get_attribute("id") for figure in page.locator("figure").all()} == REPORTS[line]
    assert {path.stem for path in Path().glob("plots/*.svg") if ElementTree.parse(path)} == REPORTS[line]
    for width in (1280, 360):
        page.set_viewport_size({"width": width, "height": 800})
        assert page.evaluate(CLASHES) == []
        assert page.evaluate("() => document.documentElement.scrollWidth") <= width


def test_a_report_sorts_explains_and_follows_the_theme(page, command):
    open_report(page, command, "explain qwen3-8b --device h200")
    table = page.locator("table", has=page.get_by_role("button", name="ceiling", exact=True))
    table.get_by_role("button", name="estimate").click()
    times = [float(cell.get_attribute("data-value")) for cell in table.locator("[data-path$='.estimate_s']").all()]
    assert len(times) > 3 and times == sorted(times, reverse=True)
    page.locator("#capacity .wide rect").first.hover()
    expect(page.locator("#tip")).to_have_text("weights: 15.3 GiB")
    expect(page.locator(page.get_by_role("link", name="Floor").first.get_attribute("href"))).to_have_text("Floor")
    for scheme, media, paper in (("dark", "screen", "rgb(20, 23, 27)"), ("dark", "print", "rgb(255, 255, 255)")):
        page.emulate_media(color_scheme=scheme, media=media)
        expect(page.locator("body")).to_have_css("background-color", paper)


def test_names_are_shown_as_text(page, command, config):
    trace = json.loads(Path("examples/trace.json").read_text())
    next(event for event in trace["traceEvents"] if event.get("cat") == "kernel")["name"] = SCRIPT
    Path("trace.json").write_text(json.dumps(trace))
    open_report(page, command, "inspect trace.json")
    expect(page.get_by_role("cell", name=SCRIPT)).to_be_visible()
    name = "<img src=x onerror=alert(1)>"
    Path(f"{name}.json").write_text(json.dumps(config))
    open_report(page, command, "explain --device l4", "--set", f"memory.name={SCRIPT}", f"{name}.json")
    expect(page.locator(".subject")).to_contain_text(name)
    expect(page.locator("h1")).to_contain_text(SCRIPT)
    assert page.locator("script").count() == 1
    assert SCRIPT in "".join(ElementTree.parse("plots/hierarchy.svg").getroot().itertext())


@pytest.fixture
def port(program, config):
    Path(SCRIPT).parent.mkdir()
    for name in (SCRIPT, "unnamed.json"):
        Path(name).write_text(json.dumps(config))
    with subprocess.Popen([program, "ui", "--port", "0", "--model", SCRIPT], stdout=subprocess.PIPE, text=True) as ui:
        yield int(re.search(r":(\d+)/", ui.stdout.readline()).group(1))
        ui.terminate()


def test_the_four_examples_have_the_four_limits(page, port):
    for number, (guess, lead) in enumerate(
        [("Memory bandwidth", "Right"), ("A link", "Right"), ("Capacity", "Right"), ("Capacity", "Not capacity")]
    ):
        page.goto(f"http://127.0.0.1:{port}/")
        page.locator("section").nth(number).get_by_role("link", name=guess).click()
        expect(page.locator("#limit")).to_contain_text(lead)
    expect(page.locator("#limit")).to_have_attribute("data-limit", "compute")


def test_the_limit_moves_with_the_form_and_the_url_keeps_it(page, port, command):
    page.goto(f"http://localhost:{port}/?model=llama-3.1-8b&input=128")
    expect(page.locator("#limit")).to_have_attribute("data-limit", "memory")
    page.get_by_label("Batch").fill("1024")
    expect(page.locator("#limit")).to_have_attribute("data-limit", "compute")
    page.reload()
    line = page.locator("#command").inner_text().removeprefix("tierline ")
    assert line == "explain llama-3.1-8b --device h100-sxm --batch 1024 --input 128"
    assert assert_figures_equal(page, json.loads(command(line + " --format json"))) > 50
    page.get_by_label("Model").select_option(SCRIPT)
    expect(page.locator("#command")).to_contain_text(f"'{SCRIPT}'")
    page.get_by_label("Batch").fill(SCRIPT)
    expect(page.locator("#error")).to_contain_text(SCRIPT)


def test_the_server_checks_the_host_and_reads_no_other_file(port):
    def get(path, host="localhost"):
        connection = http.client.HTTPConnection("127.0.0.1", port)
        connection.request("GET", path, headers={"Host": f"{host}:{port}"})
        response = connection.getresponse()
        return response.status, response.read().decode()

    assert [get("/", host)[0] for host in ("localhost", "localhost.example", "example")] == [200, 403, 403]
    assert "is no model of this page" in get("/answer?model=unnamed.json")[1]
    assert "is no device of this page" in get("/answer?device=examples/epyc.toml")[1]
    assert get("/unnamed.json")[0] == 404
