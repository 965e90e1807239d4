"""The playground, in Chromium."""

import re
import shutil

import pytest
from playwright.sync_api import expect, sync_playwright
from server.serving import call

CHROMIUM = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
MARKUP = "<img src=x onerror=\"document.title='ran'\"><b>bold</b>"
pytestmark = pytest.mark.skipif(not CHROMIUM, reason="needs Chromium on PATH")


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright, playwright.chromium.launch(executable_path=CHROMIUM) as browser:
        yield browser


@pytest.fixture
def page(browser, port):
    """A page that must raise no error, and ask nothing of any other server."""
    faults = []
    expect.set_options(timeout=20_000)
    with browser.new_page() as page:
        page.on("pageerror", lambda error: faults.append(error))
        page.on("console", lambda line: "Content Security Policy" in line.text and faults.append(line.text))
        page.on("request", lambda request: request.url.startswith(port.url) or faults.append(request.url))
        yield page
    assert faults == []


def say(page, text):
    page.get_by_label("Message", exact=True).fill(text)
    page.get_by_label("Message", exact=True).press("Enter")


def test_a_round_trip_behind_a_key(serve, page):
    served = serve(call(city="大阪"), f"Rain. {MARKUP}", settings={"keys": ("sesame",)})
    page.goto(served.url)
    expect(page.get_by_role("alert")).to_contain_text("needs an API key")
    page.get_by_label("API key").fill("sesame")
    say(page, f"大阪の天気は? {MARKUP}")
    expect(page.locator("#model")).to_contain_text("scripted")
    expect(page.locator(".call")).to_contain_text('get_weather {"city": "大阪"}')
    expect(page.locator(".confidence")).to_have_text(re.compile(r"confidence \d+\.\d%"))
    assert page.locator("#prompt").text_content() == served.prompts[0]
    assert page.locator("#output").text_content().startswith(call(city="大阪"))
    assert all(page.locator(f"#output .{source}").count() for source in ("forced", "drafted", "sampled"))
    assert page.locator("#prompt .cached").count() == 0
    expect(page.locator("#figures")).to_contain_text(re.compile(r"First token[\d,]+ ms"))

    page.get_by_label("Result of get_weather").fill(f"wet {MARKUP}")
    page.get_by_role("button", name="Send results").click()
    expect(page.locator("article.assistant.shown").last).to_have_text(f"Rain. {MARKUP}")
    expect(page.locator("#prompt .read").last).to_be_attached()
    assert f"wet {MARKUP}" in served.prompts[1]
    assert page.locator("#prompt .cached").count() > 100
    assert page.locator("img").count() == 0 and page.title() == "yobu playground"


def test_edited_tools_are_used_and_mistakes_lose_nothing(serve, page):
    page.goto(serve(call("ring")).url)
    page.get_by_label("Tools", exact=True).fill('[{"name": "ring"')
    say(page, "Ring it.")
    expect(page.get_by_role("alert")).to_contain_text("not valid JSON")
    page.get_by_label("Tools", exact=True).fill('[{"name": "ring"}, {"name": "ring"}]')
    page.get_by_role("button", name="Send", exact=True).click()
    expect(page.get_by_role("alert")).to_contain_text("Two tools are named 'ring'")
    page.get_by_label("Tools", exact=True).fill('[{"name": "ring"}]')
    page.get_by_role("button", name="Send", exact=True).click()
    expect(page.locator(".call")).to_contain_text("ring {}")
    expect(page.locator("article.user")).to_have_text(["Ring it."])


def test_stop_gives_the_message_back(serve, page):
    page.goto(serve("A slow reply. " * 100, delay=0.2).url)
    say(page, "Go on.")
    page.get_by_role("button", name="Stop").click()
    expect(page.get_by_label("Message", exact=True)).to_have_value("Go on.")
    expect(page.locator("article")).to_have_count(0)
