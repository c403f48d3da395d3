"""A small WebDriver client. Playwright drives only its own patched builds of Firefox and WebKit."""

import base64
import json
from http.client import HTTPConnection

from tests.support.environment import TIMEOUT_SECONDS, wait_until

TAB, ENTER, SHIFT, CONTROL, ESCAPE, END, HOME, RIGHT = "\ue004\ue007\ue008\ue009\ue00c\ue010\ue011\ue014"

_FIND_VISIBLE_SCRIPT = """return [...document.querySelectorAll(arguments[0])]
    .filter((element) => element.checkVisibility() && element.textContent.includes(arguments[1]))"""
_RECORD_ERRORS_SCRIPT = """if (window.recordedErrors) return;
    window.recordedErrors = [];
    for (const type of ["error", "unhandledrejection", "securitypolicyviolation"])
        addEventListener(type, (event) =>
            recordedErrors.push(`${type}: ${event.message ?? event.reason ?? event.blockedURI}`))"""


class WebDriverError(Exception):
    """The driver rejected a command. The arguments are its error code and message."""


class Tab:
    """One WebDriver session, and its current window."""

    def __init__(self, port, capabilities):
        self._port, self._session_path, self._errors = port, "/session", []
        session = self.send_command("POST", "", capabilities={"alwaysMatch": capabilities})
        self._session_path += f"/{session['sessionId']}"

    def send_command(self, method, path, **body):
        connection = HTTPConnection("127.0.0.1", self._port, timeout=2 * TIMEOUT_SECONDS)
        try:
            connection.request(method, self._session_path + path, json.dumps(body) if method == "POST" else None)
            response = connection.getresponse()
            value = json.load(response)["value"]
        finally:
            connection.close()
        if response.status != 200:
            raise WebDriverError(value["error"], value["message"])
        return value

    def execute_script(self, script, *arguments):
        return self.send_command("POST", "/execute/sync", script=script, args=arguments)

    def evaluate(self, expression):
        return self.execute_script(f"return {expression}")

    def collect_errors(self):
        """Return the script errors and content security policy violations that occurred after each page load."""
        self._errors += self.evaluate("window.recordedErrors?.splice(0) ?? []")
        return self._errors

    def open_url(self, url):
        self._navigate("/url", url=url)

    def reload(self):
        self._navigate("/refresh")

    def go_back(self):
        self._navigate("/back")

    def move_to_popup(self):
        self.execute_script("open('about:blank', '', 'popup')")
        current_handle = self.send_command("GET", "/window")
        [popup] = wait_until(lambda: set(self.send_command("GET", "/window/handles")) - {current_handle})
        self.send_command("POST", "/window", handle=popup)

    def resize(self, width, height):
        """Set the size of the page, not of its window."""
        window_rect = self.send_command("GET", "/window/rect")
        inner_width, inner_height = self.evaluate("[innerWidth, innerHeight]")
        size = {
            "width": window_rect["width"] + width - inner_width,
            "height": window_rect["height"] + height - inner_height,
        }
        self.send_command("POST", "/window/rect", **size)
        self.wait_until_true(f"innerWidth === {width} && innerHeight === {height}")

    def take_screenshot(self):
        return base64.b64decode(self.send_command("GET", "/screenshot"))

    def get_texts(self, selector):
        return self.execute_script(f"{_FIND_VISIBLE_SCRIPT}.map((element) => element.textContent)", selector, "")

    def find_element(self, selector, text=""):
        """Wait for a visible element that matches `selector` and contains `text`, and return it."""
        elements = wait_until(
            lambda: self.execute_script(_FIND_VISIBLE_SCRIPT, selector, text),
            lambda: f"for {text!r} in {self.get_texts(selector)}",
        )
        return elements[0]

    def wait_until_shown(self, selector, *texts):
        for text in texts or [""]:
            self.find_element(selector, text)

    def wait_for_texts(self, selector, texts):
        wait_until(lambda: self.get_texts(selector) == texts, lambda: f"for {texts} at {self.get_texts(selector)}")

    def wait_until_true(self, expression):
        wait_until(lambda: self.evaluate(f"!!({expression})"), lambda: f"for {expression}")

    def wait_for_focus(self, selector):
        self.wait_until_true(f"document.activeElement.matches({json.dumps(selector)})")

    def click(self, selector, text=""):
        def try_click():
            [element] = self.find_element(selector, text).values()
            try:
                self.send_command("POST", f"/element/{element}/click")
            except WebDriverError as error:
                if error.args[0] != "stale element reference":  # the element was rendered again
                    raise
                return False
            return True

        wait_until(try_click)

    def select_option(self, selector, value):
        """Select the option with `value`. `click` cannot, because WebKit reports no option as visible."""
        self.find_element(selector)
        [option] = self.execute_script(
            "return document.querySelector(arguments[0])", f"{selector} [value='{value}']"
        ).values()
        self.send_command("POST", f"/element/{option}/click")

    def move_mouse(self, selector, *, click=False):
        """Move the mouse to the center of the element, even if another element covers it."""
        actions = [{"type": "pointerMove", "origin": self.find_element(selector), "x": 0, "y": 0}]
        actions += [{"type": kind, "button": 0} for kind in ("pointerDown", "pointerUp") if click]
        self.send_command("POST", "/actions", actions=[{"type": "pointer", "id": "mouse", "actions": actions}])

    def press_keys(self, keys, modifiers=""):
        strokes = [(kind, key) for key in keys for kind in ("keyDown", "keyUp")]
        strokes = [*(("keyDown", key) for key in modifiers), *strokes, *(("keyUp", key) for key in modifiers)]
        actions = [{"type": kind, "value": key} for kind, key in strokes]
        self.send_command("POST", "/actions", actions=[{"type": "key", "id": "keyboard", "actions": actions}])

    def type_text(self, selector, keys):
        [element] = self.find_element(selector).values()
        self.send_command("POST", f"/element/{element}/value", text=keys)

    def _navigate(self, path, **body):
        self.collect_errors()
        self.send_command("POST", path, **body)
        self.execute_script(_RECORD_ERRORS_SCRIPT)
