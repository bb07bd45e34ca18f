"""The page in a real browser. With COREPY_SCREENSHOTS=FOLDER, the tests leave pictures there."""

import http.client
import os
import re
import shlex
import signal
import subprocess
import sys
from contextlib import closing, contextmanager
from pathlib import Path
from urllib.parse import urlsplit

import pytest
import yaml
from playwright.sync_api import expect

from corepy.control.fault import read_fault
from tests.page.servers import CART, CROWD, HOSTILE, cluster, flags, look_up, running, ui
from tests.support.control import call, listed, post
from tests.support.needs import needs
from tests.support.server import COREPY, eventually

pytestmark = needs("chromium")
ROOT = Path(__file__).parents[2]
HOSTILE_NAME = "</script><svg/onload=alert`1`>"


@pytest.fixture(scope="module")
def _shared(tmp_path_factory):
    with cluster(tmp_path_factory.mktemp("page")) as server, ui(*flags(server)) as url:
        server.url = url
        yield server


@pytest.fixture
def server(_shared):
    for path in ("/records", "/faults", "/queries"):
        call(_shared, "DELETE", path)
    return _shared


def picture(page, name):
    if folder := os.environ.get("COREPY_SCREENSHOTS"):
        page.screenshot(path=Path(folder, f"{name}.png"))


def usual_lookups(server):
    for name in ("stub", "orders", "odrers", "odrers", "api.example.com"):
        look_up(server, name)
    look_up(server, "stub", CART)
    look_up(server, HOSTILE_NAME, CART)


def button(page, name):
    return page.get_by_role("button", name=name, exact=True)


def node(page, name):
    return page.locator(".node").filter(has=page.get_by_text(name, exact=True))


def check_usual_page(page):
    """What the live page and the saved one both do."""
    typo = page.locator(".failure", has_text="odrers")
    expect(typo).to_contain_text(re.compile("web in shop.*2 look-ups.*no-such-service.*orders"))
    assert typo.bounding_box()["y"] < page.locator("#map").bounding_box()["y"]
    expect(page.locator(".failure", has_text=HOSTILE_NAME)).to_contain_text(HOSTILE)
    assert page.locator("img, [onload], [onerror]").count() == 0
    expect(node(page, "odrers")).to_contain_text("\u2715")
    expect(page.locator(".node.host")).to_have_count(1)
    node(page, "stub").click()
    expect(page.locator(".lookup .name")).to_have_text(["stub", "stub"])
    button(page, "Clear").click()
    line = page.locator(".line", has_text="looked up api.example.com").locator("path").last
    line.scroll_into_view_if_needed()
    box = line.bounding_box()
    page.mouse.click(box["x"] + box["width"] / 2, box["y"] + box["height"] / 2)
    expect(page.locator(".lookup .name")).to_have_text(["api.example.com"])
    page.locator(".lookup summary").click()
    expect(page.locator(".lookup li").first).to_have_text(
        re.compile(r"api.example.com.shop.svc.cluster.local. A NXDOMAIN"), use_inner_text=True
    )
    expect(page.locator(".lookup li").last).to_contain_text("192.0.2.1")


def test_from_the_empty_page_to_failures_and_the_map(server, page):
    page.goto(server.url)
    expect(page.locator("#empty")).to_contain_text(f"dig @127.0.0.1 -p {server.port}")
    picture(page, "empty")
    usual_lookups(server)
    check_usual_page(page)
    fix = page.locator(".failure", has_text="odrers").locator(".copyable")
    fix.get_by_role("button").click()
    expect(fix.locator(".done")).to_be_visible()
    assert page.evaluate("navigator.clipboard.readText()") == fix.locator("span").inner_text()

    def background():
        return page.evaluate("getComputedStyle(document.body).backgroundColor")

    light = background()
    page.emulate_media(color_scheme="dark")
    assert background() != light
    picture(page, "dark")
    button(page, "Light / dark").click()
    assert background() == light
    page.set_viewport_size({"width": 360, "height": 740})
    assert page.evaluate("document.documentElement.scrollWidth") <= 360


def test_the_list_pauses_and_keeps_its_filters_in_the_url(server, page):
    usual_lookups(server)
    page.goto(server.url)
    page.locator("#only").select_option("failed")
    page.locator("#q").fill("web")
    expect(page).to_have_url(re.compile(r"/\?q=web&only=failed$"))
    page.reload()
    names = page.locator(".lookup .name")
    expect(names).to_have_text(["odrers", "odrers"])
    button(page, "Pause").click()
    look_up(server, "later")
    expect(node(page, "later")).to_be_visible()
    assert names.count() == 2
    button(page, "Resume").click()
    expect(names).to_have_text(["later", "odrers", "odrers"])


def test_the_box_explains_a_name_or_a_url(server, page):
    page.goto(server.url)
    page.get_by_label("From the namespace").fill("shop")
    for question, answer in (
        ("odrers", "no-such-service.*orders"),
        ("http://stub:81/", "port 81"),
        ("a b", "not a name"),
        ("<b>bold", "<b>bold from the namespace shop"),
    ):
        page.get_by_label("Name or URL").fill(question)
        page.keyboard.press("Enter")
        expect(page.locator("#explanation")).to_contain_text(re.compile(answer))


def tab_to(page, target):
    expect(target).to_be_visible()
    for _ in range(60):
        page.keyboard.press("Tab")
        if target.evaluate("x => x === document.activeElement"):
            return page.keyboard.press("Enter")
    raise AssertionError(f"Tab does not reach {target}")


def test_the_keyboard_alone_breaks_a_name_and_ends_that(server, page):
    look_up(server, "stub")
    page.goto(server.url)
    tab_to(page, node(page, "stub"))
    tab_to(page, button(page, "Break"))
    expect(page.locator("#preview pre")).to_have_count(2)
    command, text = page.locator("#preview pre").all_inner_texts()
    tab_to(page, button(page, "Apply"))
    expect(page.locator(".rule")).to_contain_text(re.compile(r"0 hits . [012]:\d\d left"))
    assert look_up(server, "stub").rcode().name == "SERVFAIL"
    expect(page.locator(".rule")).to_contain_text("1 hit ")
    expect(node(page, "stub")).to_have_class(re.compile("failed"))
    [made] = listed(server, "/faults")
    tab_to(page, button(page, "End"))
    expect(page.locator(".rule")).to_have_count(0)
    assert look_up(server, "stub").answer

    subprocess.run([*COREPY, *shlex.split(command)[1:]], check=True)
    [again] = listed(server, "/faults")
    item = yaml.safe_load(text)
    same = read_fault(item["spec"]).body() | {"namespace": item["metadata"]["namespace"]}
    assert same.items() <= made.items() and same.items() <= again.items()
    assert same["duration"] == 120


def test_slowing_and_redirecting(server, page):
    look_up(server, "api.example.com")
    post(server, "/records", record=f'note.test. TXT "{HOSTILE}"')
    page.goto(server.url)
    expect(page.locator(".rule summary")).to_contain_text(HOSTILE)
    button(page, "End").click()
    eventually(lambda: not listed(server, "/records"), 60)
    node(page, "api.example.com").click()
    button(page, "Slow").click()
    page.get_by_label("Delay").fill("soon")
    button(page, "Apply").click()
    expect(page.locator("#preview .error")).to_contain_text("soon")
    page.get_by_label("Delay").fill("50ms")
    button(page, "Apply").click()
    button(page, "Redirect").click()
    page.get_by_label("Lead to").fill("192.0.2.99")
    page.get_by_label("End after").fill("1h")
    button(page, "Apply").click()
    expect(page.locator(".rule summary")).to_contain_text(["delay 50ms", "59:"])
    assert str(look_up(server, "api.example.com").answer[0][0]) == "192.0.2.99"
    assert look_up(server, "api.example.com", CROWD[0][2], "team-0").answer[0][0].address[-1] == "1"
    expect(node(page, "api.example.com")).to_contain_text("\u21af")
    page.set_viewport_size({"width": 800, "height": 400})
    page.locator("footer").scroll_into_view_if_needed()
    expect(page.locator(".rule").first).to_be_in_viewport()


def test_a_crowded_map_folds_what_is_quiet(server, page):
    for i, (home, _, address) in enumerate(CROWD):
        names = [f"api-{i % 4}.{home}.svc.cluster.local.", "api-0.team-0.svc.cluster.local."]
        names += [f"host-{i % 40}.example.com."] * (i % 5 == 0) + ["apj-1"] * (i % 170 == 77)
        for name in names:
            look_up(server, name, address, home)
    page.goto(server.url)
    expect(page.locator(".band")).to_have_count(30)
    expect(page.locator(".node.workload.failed")).to_have_count(3)
    boxes = page.locator(".node").evaluate_all("all => all.map(x => x.getBoundingClientRect())")
    assert len(boxes) < 100
    assert not any(
        a is not b and a["x"] == b["x"] and abs(a["y"] - b["y"]) < a["height"]
        for a in boxes
        for b in boxes
    )
    page.locator("#map").evaluate("x => x.parentNode.scrollIntoView()")
    picture(page, "crowded")
    page.locator(".node.fold", has_text="16 more workloads").first.click()
    expect(page.locator(".node.workload")).to_have_count(19)
    page.locator("#ns").select_option("team-5")
    expect(page.locator(".node.workload")).to_have_count(17)


def test_it_says_what_it_has_lost_and_recovers(server, page):
    look_up(server, "stub")
    with running(server.folder, server.text) as second, ui(*flags(server, second)) as url:
        page.goto(url)
        expect(page.locator("#status")).to_contain_text("Live, 2 servers")
        with without_control(second):
            expect(page.locator("#alerts")).to_contain_text(
                f"Lost a replica: 127.0.0.1:{second.ports['CONTROL']}"
            )
            look_up(server, "orders")
            expect(page.locator(".lookup .name")).to_have_text(["orders", "stub"])
            with without_control(server):
                expect(page.locator("#status")).to_contain_text("Not live")
                expect(node(page, "orders")).to_be_visible()
                picture(page, "lost")
        expect(page.locator("#status")).to_contain_text("Live, 2 servers")
        expect(page.locator("#alerts")).to_be_hidden()
    expect(page.locator("#alerts")).to_contain_text("corepy ui does not answer")


@contextmanager
def without_control(server):
    text = server.corefile.read_text()
    assert server.reload(re.sub("control .*", "", text))
    try:
        yield
    finally:
        assert server.reload(text)


def test_without_the_key_nothing_is_read_or_steered(server, page):
    look_up(server, "stub")
    address, key = urlsplit(server.url).netloc, server.url.partition("#key=")[2]

    def send(method, path, **headers):
        body = '{"name": "stub", "rcode": "REFUSED", "duration": "1m"}' * (method == "POST")
        with closing(http.client.HTTPConnection(address, timeout=60)) as link:
            link.request(method, path, body, headers)
            return (reply := link.getresponse()).status, reply.headers, reply.read().decode()

    right = {"Authorization": f"Bearer {key}"}
    wrong = [{}, {"Authorization": "Bearer x"}, right | {"Host": "other.test"}]
    for headers in (*wrong, right | {"Origin": "http://127.0.0.1:1"}, right | {"Origin": "null"}):
        for path in ("/state", "/fault", "/end", "/explain"):
            assert send("POST", path, **headers)[0] == 403
    assert listed(server, "/faults") == [] and send("POST", "/fault", **right)[0] == 200
    _, headers, text = send("GET", "/")
    assert key not in text and "stub" not in text
    assert headers["Content-Security-Policy"] == "frame-ancestors 'none'"
    page.goto(f"http://{address}/")
    expect(page.locator("#alerts")).to_contain_text("lacks the key")


def test_a_saved_page_is_one_file_with_no_controls(server, page, tmp_path):
    for _ in range(600):
        look_up(server, "orders")
    usual_lookups(server)
    command = [*COREPY, "report", "-o", "html", "--fail-on", "outside", *flags(server)]
    ran = subprocess.run(command, cwd=server.folder, capture_output=True)
    assert ran.returncode == 1 and b"The gate fails" in ran.stderr and len(ran.stdout) < 500_000
    (file := tmp_path / "dns.html").write_bytes(ran.stdout)
    loaded = []
    page.on("request", lambda request: loaded.append(request.url))
    page.goto(file.as_uri())
    expect(page.locator("#notes")).to_contain_text("The gate fails")
    check_usual_page(page)
    assert loaded == [file.as_uri()]
    assert page.locator("form, dialog").count() == button(page, "Break").count() == 0


@needs("namespaces")
def test_run_writes_the_page_without_its_commands_output(page, tmp_path):
    script = "import socket; print('noise'); socket.getaddrinfo('wbe', 80)"
    command = [*COREPY, "run", "--offline", "-f", ROOT / "examples/app", "-o", "html"]
    ran = subprocess.run([*command, "--", sys.executable, "-c", script], capture_output=True)
    assert ran.returncode == 1 and ran.stdout.startswith(b"<!doctype") and b"noise" in ran.stderr
    (file := tmp_path / "dns.html").write_bytes(ran.stdout)
    page.goto(file.as_uri())
    expect(page.locator(".failure")).to_contain_text(re.compile("wbe.*web"))


def test_the_demo_shows_its_three_mistakes_and_ends_on_ctrl_c(page):
    command = [sys.executable, ROOT / "examples/demo/demo.py", "--no-browser"]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, **pipes) as demo:
        try:
            page.goto(demo.stdout.readline().split()[-1])
            expect(page.locator(".failure", has_text="wbe")).to_contain_text("no-such-service")
            expect(page.locator(".failure", has_text="zk-2.zk")).to_contain_text("pod-not-ready")
            expect(page.locator(".node.host", has_text="telemetry.example.net")).to_be_visible()
            expect(page.locator(".failure")).to_have_count(2)
            picture(page, "demo")
        finally:
            demo.send_signal(signal.SIGINT)
        # The pipes close only once all of its processes have ended.
        assert (demo.communicate(timeout=60)[1], demo.returncode) == ("", 0)
