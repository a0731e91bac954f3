"""The page of `prism serve`, in headless Chromium."""

import os
import shutil
import threading
from contextlib import contextmanager
from http.server import ThreadingHTTPServer
from operator import methodcaller

import httpx
import hub_server
import pytest
import tiny

pytest.importorskip("selenium")  # of the integration extra, which the quick tests go without

from selenium import webdriver
from selenium.webdriver import ActionChains, Keys
from selenium.webdriver.support.ui import WebDriverWait

from modeling_prism import Predictor

pytestmark = pytest.mark.integration

PHONE = {"width": 340, "height": 700, "deviceScaleFactor": 1, "mobile": True}
MARKUP = "<img src=x onerror=alert(1)>"


@pytest.fixture(scope="module")
def browser(tmp_path_factory):
    options = webdriver.ChromeOptions()
    options.binary_location = shutil.which("chromium") or shutil.which("google-chrome") or ""
    driver = shutil.which("chromedriver")
    assert options.binary_location and driver, "these tests need Chromium and chromedriver on the PATH"
    quiet = ["disable-background-networking", "disable-component-update", "disable-sync", "disable-quic"]
    for flag in ["headless", "disable-gpu", "no-first-run", f"user-data-dir={tmp_path_factory.mktemp('user')}", *quiet]:
        options.add_argument(f"--{flag}")
    if hasattr(os, "geteuid") and os.geteuid() == 0:
        options.add_argument("--no-sandbox")  # Chromium won't start as root with it
    with webdriver.Chrome(options, webdriver.ChromeService(driver)) as browser:
        browser.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", PHONE)
        yield browser


def ask(browser, url, *texts):
    """Fill in the page and submit it by keyboard alone, and give its status line."""
    browser.get(url)
    WebDriverWait(browser, 30).until(lambda _: browser.switch_to.active_element.tag_name == "textarea")
    for text in texts:
        browser.execute_cdp_cmd("Input.insertText", {"text": text})  # send_keys can't type an emoji
        ActionChains(browser).send_keys(Keys.TAB).perform()
    ActionChains(browser).send_keys(Keys.ENTER).perform()
    status = WebDriverWait(browser, 30).until(
        lambda _: read(browser, "#status:not(.working)") and read(browser, "#status")[0]
    )
    assert browser.execute_script("return document.documentElement.scrollWidth") <= PHONE["width"]
    assert read(browser, "img") == []
    assert_loads_only_from(browser, url)
    return status


def read(browser, selector, expression="node.textContent"):
    script = f"return Array.from(document.querySelectorAll(arguments[0]), node => {expression})"
    return browser.execute_script(script, selector)


def assert_loads_only_from(browser, url):
    loaded = browser.execute_script("return performance.getEntriesByType('resource').map(entry => entry.name)")
    assert loaded and all(name.startswith(f"{url.rstrip('/')}/") for name in loaded)


def test_entities_are_marked_in_the_text_as_it_was_typed(browser, models, serving, tmp_path):
    text = f"🙂🙂 Ana  flew to Oslo &amp;\n{MARKUP} {'long' * 30}"
    (tmp_path / "rules.tsv").write_text(f"{MARKUP}\tLOC\nAna\tPER\n")
    entities = Predictor(models["tagging"], rules=tmp_path / "rules.tsv")(text)["entities"]
    with serving(models["tagging"], "--rules", tmp_path / "rules.tsv") as (_, url):
        assert ask(browser, url, text) == f"{len(entities)} entities"
        assert read(browser, ".marked") == [text]
        marked = read(browser, "mark", "[node.textContent, node.dataset.label]")
        assert marked == [[each["word"], each["entity_group"]] for each in entities] and [MARKUP, "LOC"] in marked
        assert browser.get_log("browser") == []
        assert ["Rules" in each for each in read(browser, ".setting")] == [True]

        browser.execute_script("fetch = () => new Promise(() => {})")  # a request that lasts
        browser.find_element("tag name", "button").click()
        assert read(browser, "#status") == ["Working…"] and read(browser, "#result") == [""]

        assert ask(browser, url, " ") == "Enter a text."
        browser.execute_script("document.querySelector('textarea').value = 'a '.repeat(600000)")
        browser.find_element("id", "text").send_keys(Keys.CONTROL, Keys.ENTER)
        WebDriverWait(browser, 30).until(lambda _: "over the limit" in read(browser, "#status")[0])


def test_both_pages_work_behind_a_proxy_with_a_path_prefix(browser, models, serving):
    with serving(models["tagging"], "--min-score", 0.9) as (_, url), proxy_to(url) as prefixed:
        assert ask(browser, f"{prefixed}/", "Ana").endswith(("entity", "entities"))
        assert "under 0.9" in read(browser, ".setting")[0]
        browser.get(f"{prefixed}/docs")
        wait = WebDriverWait(browser, 30)
        wait.until(lambda _: "/predict" in read(browser, ".opblock-summary-path"))
        for button in ("[id$=predict] .opblock-summary-control", ".try-out__btn", ".execute"):
            browser.execute_script(
                "arguments[0].click()", wait.until(methodcaller("find_element", "css selector", button))
            )
        assert "tokens" in wait.until(lambda _: read(browser, ".live-responses-table .microlight"))[0]
        assert_loads_only_from(browser, prefixed)


@contextmanager
def proxy_to(url):
    """Serve `url` under the path /ner of another port, as nginx does by default."""

    class Proxy(hub_server.Handler):
        def do_GET(self):
            if not self.path.startswith("/ner/"):
                return self.reply({}, 404)
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            headers = {name: value for name, value in self.headers.items() if name != "Host"}
            answer = httpx.request(self.command, url + self.path[4:], content=body, headers=headers, trust_env=False)
            return self.reply(answer.content, answer.status_code, {"Content-Type": answer.headers["content-type"]})

        do_POST = do_GET

    with ThreadingHTTPServer(("127.0.0.1", 0), Proxy) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}/ner"
        server.shutdown()


def test_classes_are_shown_with_their_scores(browser, serving, tmp_path):
    model = tiny.save(tmp_path, "pair", id2label={0: MARKUP, 1: "b", 2: "c"})
    answer = Predictor(model)("Ana flew\tto Oslo", top_k=3)
    with serving(model) as (_, url):
        assert ask(browser, url, "Ana flew", "to Oslo") == f"Label: {answer['label']}"
    assert read(browser, "td") == [
        cell for each in answer["labels"] for cell in (each["label"], f"{each['score']:.3f}")
    ]
    assert ask_again(browser).startswith("The server did not answer")


def ask_again(browser):
    browser.find_element("tag name", "button").click()
    return WebDriverWait(browser, 30).until(lambda _: read(browser, "#status.error"))[0]


def test_the_other_kinds_of_model(browser, models, serving):
    text = "Ana flew to Oslo"
    with serving(models["plain tags"]) as (_, url):
        assert ask(browser, url, text) == "4 words"
        assert read(browser, "mark", "node.dataset.label") == Predictor(models["plain tags"])(text)["tags"]
    with serving(models["multi-label"]) as (_, url):
        assert ask(browser, url, text) == "2 labels"
    with serving(models["regression"]) as (_, url):
        assert ask(browser, url, text) == f"Value: {Predictor(models['regression'])(text)['value']}"
