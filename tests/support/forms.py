"""Sending a form back as a browser would."""

from html.parser import HTMLParser


class Form(HTMLParser):
    """What the inputs on a page hold. `send()` posts them, with what was typed."""

    def __init__(self, response):
        super().__init__()
        self.client, self.url = response.client, response.wsgi_request.get_full_path()
        self.values, self._select, self._textarea = {}, None, None
        self.feed(response.text)

    def handle_starttag(self, tag, attrs):
        attrs = dict(attrs)
        name, kind = attrs.get("name"), attrs.get("type")
        if tag == "select":
            self._select = name
        elif tag == "option" and "selected" in attrs:
            self.values.setdefault(self._select, []).append(attrs["value"])
        elif "disabled" in attrs or not name or kind in ("submit", "file"):
            return
        elif tag == "textarea":
            self._textarea, self.values[name] = name, [""]
        elif tag == "input" and (kind != "checkbox" or "checked" in attrs):
            default = "on" if kind == "checkbox" else ""
            self.values.setdefault(name, []).append(attrs.get("value", default))

    def handle_data(self, data):
        if self._textarea:
            self.values[self._textarea] = [data.removeprefix("\n").replace("\n", "\r\n")]

    def handle_endtag(self, tag):
        self._textarea = None

    def send(self, **typed):
        return self.client.post(self.url, {**self.values, "_save": "", **typed})
