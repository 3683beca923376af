"""A person at Chromium. Anything that the console reports, and any dialog that nobody asked for, is a fault."""

import re

from axe_playwright_python.sync_playwright import Axe
from playwright.sync_api import expect

AXE = Axe()
AXE_OPTIONS = {"resultTypes": ["violations"], "preload": False}


def _starting(words):
    return re.compile(rf"^\s*{re.escape(words)}")


class Person:
    def __init__(self, context, faults):
        self.page = context.new_page()
        self.faults = faults
        self.page.on("console", self._on_console)
        self.page.on("pageerror", lambda error: faults.append(f"{self.page.url}: {error}"))
        self.page.on("dialog", self._on_dialog)

    def open(self, section):
        self.page.locator("#sidebar li").get_by_role("link", name=_starting(section)).click()

    def follow(self, name):
        self.page.get_by_role("main").get_by_role("link", name=name).first.click()

    def press(self, name):
        self.page.get_by_role("button", name=name).first.click()

    def unfold(self, summary):
        self.page.locator("summary", has_text=summary).first.click()

    def fill(self, label, text):
        self.page.get_by_label(_starting(label)).locator("visible=true").first.fill(text)

    def upload(self, label, name, text):
        self.page.get_by_label(label).set_input_files({"name": name, "mimeType": "text/plain", "buffer": text.encode()})

    def key(self, *keys):
        self.page.wait_for_load_state()
        for key in keys:
            self.page.keyboard.press(key)

    def sees(self, text):
        expect(self.page.get_by_role("main").get_by_text(text).locator("visible=true").first).to_be_visible()

    @property
    def secret(self):
        return self.page.locator("#secret").inner_text()

    def check_accessibility(self, **options):
        self.page.wait_for_load_state()
        for violation in AXE.run(self.page, options=AXE_OPTIONS | options).response["violations"]:
            if violation["impact"] in ("serious", "critical"):
                self.faults.append(f"{self.page.url}: {violation['id']} at {violation['nodes'][0]['html']}")

    def _on_console(self, message):
        if message.type == "error":
            self.faults.append(f"{self.page.url}: {message.text}")

    def _on_dialog(self, dialog):
        if dialog.type != "confirm":
            self.faults.append(f"{self.page.url}: a script opened a dialog")
        dialog.accept()
