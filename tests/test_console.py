"""The console in headless Chromium, with a camera that shows a generated hand.

Set SCREENSHOTS to a folder to keep a picture of each page.
"""

import os
import shutil
from pathlib import Path

import pytest
import samples
from playwright.sync_api import expect, sync_playwright
from test_datasets import zipped

from handid.launching import LocalServer

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
pytestmark = pytest.mark.skipif(not CHROMIUM, reason="Chromium is not installed")
expect.set_options(timeout=60_000)


@pytest.fixture(scope="module")
def own_server(tmp_path_factory):
    with LocalServer(tmp_path_factory.mktemp("console")) as server:
        yield server


@pytest.fixture
def page(own_server, tmp_path):
    camera = tmp_path / "camera.mjpeg"
    camera.write_bytes(samples.hand(1, 1) * 30)
    flags = [
        "--use-fake-ui-for-media-stream",
        "--use-fake-device-for-media-stream",
        f"--use-file-for-fake-video-capture={camera}",
    ]
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=CHROMIUM, args=flags)
        page, faults = browser.new_page(base_url=own_server.url, viewport={"width": 1200, "height": 800}), []
        page.on("pageerror", lambda error: faults.append(error))
        page.on("console", lambda message: "Content Security Policy" in message.text and faults.append(message.text))
        page.on(
            "request",
            lambda request: request.url.startswith((own_server.url, "data:", "blob:")) or faults.append(request.url),
        )
        page.on("dialog", lambda dialog: dialog.accept())
        yield page
        browser.close()
    assert faults == []


def keep(page, name):
    if folder := os.environ.get("SCREENSHOTS"):
        page.screenshot(path=Path(folder, f"{name}.png"), full_page=True)


def press(page, name):
    page.get_by_role("button", name=name, exact=True).click()


def test_enroll_and_be_recognised_by_camera_and_keyboard(page, own_server):
    page.goto("/")
    page.get_by_label("Key").fill("wrong")
    page.keyboard.press("Enter")
    expect(page.get_by_role("alert")).to_contain_text("unknown or revoked")
    page.get_by_label("Key").fill(own_server.key)
    page.keyboard.press("Enter")
    page.get_by_label("Name or id").fill("generated-1")
    keep(page, "start")
    page.get_by_role("button", name="Start camera").press("Enter")
    expect(page.locator(".verdict")).to_have_text("generated-1 is enrolled")
    press(page, "Identify")
    expect(page.locator(".verdict")).to_have_text("This is generated-1")
    expect(page.get_by_text("A stranger would score this high")).to_be_visible()
    expect(page.locator(".regions canvas")).to_have_count(5)
    keep(page, "console")
    page.set_viewport_size({"width": 380, "height": 760})
    assert page.evaluate("document.documentElement.scrollWidth") <= 380
    keep(page, "phone")

    press(page, "Stop camera")
    dropped = page.evaluate_handle(
        "bytes => { const files = new DataTransfer();"
        "files.items.add(new File([new Uint8Array(bytes)], 'a.jpg')); return files }",
        list(samples.hand(2)),
    )
    page.dispatch_event(".stage", "drop", {"dataTransfer": dropped})
    expect(page.locator(".verdict")).to_have_text("No match")


def test_the_admin_pages(page, own_server):
    page.goto(f"/#key={own_server.key}")
    markup = "<img src=x onerror=alert(1)>"
    page.get_by_label("Name or id").fill(markup)
    assert own_server.key not in page.url
    page.locator("input[type=file]").set_input_files(
        {"name": "a.jpg", "mimeType": "image/jpeg", "buffer": samples.hand(5)}
    )
    expect(page.locator(".verdict")).to_have_text(f"{markup} is enrolled")

    page.get_by_role("link", name="People").click()
    page.get_by_label("Id contains").fill("<img")
    press(page, "Search")
    expect(page.get_by_text("1 in all")).to_be_visible()
    keep(page, "people")
    press(page, "Delete")
    expect(page.get_by_text("Nobody is here.")).to_be_visible()

    page.get_by_role("link", name="Galleries").click()
    page.get_by_label("New gallery").fill("visitors")
    press(page, "Create")
    expect(page.get_by_role("cell", name="visitors", exact=True)).to_be_visible()
    keep(page, "galleries")

    page.get_by_role("link", name="Keys").click()
    page.get_by_label("Name", exact=True).fill("front door")
    press(page, "Create key")
    expect(page.locator("code")).to_contain_text("hid_")
    page.get_by_role("row", name="front door").get_by_role("button").click()
    expect(page.get_by_role("row", name="front door")).to_contain_text("revoked")
    keep(page, "keys")

    page.get_by_role("link", name="Audit").click()
    expect(page.get_by_role("row", name="delete_subject")).to_contain_text(markup)
    keep(page, "audit")

    page.get_by_role("link", name="Benchmarks").click()
    page.get_by_label("Archive").set_input_files(
        {"name": "a.zip", "mimeType": "application/zip", "buffer": zipped(samples.palm_files(20)).getvalue()}
    )
    page.get_by_label("The photos show").select_option("palm")
    page.get_by_label("Compare with").select_option("pcanet-paper")
    press(page, "Start")
    expect(page.locator("polyline")).to_have_count(4)
    keep(page, "benchmarks")


def test_the_api_docs_work_offline(page):
    page.goto("/docs")
    expect(page.get_by_text("/identify").first).to_be_visible()
