"""A visitor who reads pages and posts their forms, without a browser."""

from html.parser import HTMLParser

from django.core.files.uploadedfile import SimpleUploadedFile
from django.test import Client


class Page(HTMLParser):
    """A response, as its `text` and its `elements`, each a tag and its attributes."""

    def __init__(self, response):
        super().__init__()
        self.response, self.status = response, response.status_code
        self.path = response.request["PATH_INFO"]
        self.elements, self._words = [], []
        self.source = response.getvalue().decode()
        if "html" in response["Content-Type"]:
            self.feed(self.source)
        self.text = " ".join("".join(self._words).split())

    def handle_starttag(self, tag, attrs):
        self.elements.append((tag, dict(attrs)))

    def handle_data(self, data):
        self._words.append(data)

    def find(self, tag, **wanted):
        return [found for name, found in self.elements if name == tag and wanted.items() <= found.items()]

    @property
    def forms(self):
        """Each form's hidden fields."""
        forms = [{}]
        for tag, attributes in self.elements:
            if tag == "form":
                forms.append({})
            elif attributes.get("type") == "hidden":
                forms[-1][attributes["name"]] = attributes.get("value", "")
        return forms[1:]

    def form(self, action, /, **fields):
        """What a browser would post for the first form with this action: its hidden fields, and `fields`."""
        return next(form for form in self.forms if form.get("do") == action) | fields

    @property
    def links(self):
        return [link["href"] for link in self.find("a")]

    @property
    def items(self):
        """Where the rows of a list lead."""
        return [link["href"] for link in self.find("a") if "data-item" in link]

    @property
    def secret(self):
        return self.source.partition('id="secret">')[2].partition("<")[0]


class Visitor:
    """A path that does not start with a slash is in the project `desk`."""

    def __init__(self, actor=None):
        self.client = Client()
        if actor:
            self.client.force_login(actor.user)

    def get(self, path, *, follow=True, htmx=False, **query):
        headers = {"HX-Request": "true"} if htmx else {}
        return Page(self.client.get(_absolute(path), query or None, follow=follow, headers=headers))

    def post(self, path, do, **fields):
        return Page(self.client.post(_absolute(path), {"do": do, **fields}, follow=True))


def file(name, content):
    return SimpleUploadedFile(name, content.encode())


def _absolute(path):
    return path if path.startswith("/") else f"/p/desk/{path}".rstrip("/")
