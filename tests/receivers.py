"""A mail server and a webhook receiver on loopback, which keep what they are sent."""

import asyncio
import email.policy
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import standardwebhooks
from aiosmtpd.controller import Controller

from tests.site_process import free_port

STALL_SECONDS = 60


class MailServer:
    """It gives the `replies` in turn, and then 250. While it `stalls`, it keeps a message and does not answer."""

    def __init__(self, **options):
        self.messages, self.replies, self.stalls = [], [], False
        self.port = free_port()
        self._controller = Controller(self, hostname="127.0.0.1", port=self.port, server_hostname="mail", **options)

    async def handle_DATA(self, server, session, envelope):  # noqa: N802
        self.messages.append(email.message_from_bytes(envelope.content, policy=email.policy.default))
        if self.stalls:
            await asyncio.sleep(STALL_SECONDS)
        return self.replies.pop(0) if self.replies else "250 OK"

    def __enter__(self):
        self._controller.start()
        return self

    def __exit__(self, *_):
        self._controller.stop()


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        receiver = self.server
        receiver.requests.append((self.path, dict(self.headers), self.rfile.read(int(self.headers["Content-Length"]))))
        with suppress(OSError):
            if receiver.stalls:
                self._trickle(b"H")
            else:
                self.send_response(receiver.statuses.pop(0) if receiver.statuses else 200)
                self.send_header("Location", f"{receiver.url}/moved")
                self.end_headers()
                if receiver.never_ends:
                    self._trickle(b"x" * 100_000)

    def _trickle(self, data):
        for _ in range(STALL_SECONDS * 20):
            if self.server.closing.wait(0.05):
                return
            self.wfile.write(data)

    def log_message(self, *_):
        pass


class WebhookReceiver(ThreadingHTTPServer):
    """It gives the `statuses` in turn, and then 200. While it `stalls`, its status line comes a byte at a time."""

    def __init__(self, tls=None):
        super().__init__(("127.0.0.1", 0), _Handler)
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_side=True)
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{self.server_port}/hook"
        self.requests, self.statuses, self.stalls, self.never_ends = [], [], False, False
        self.closing = threading.Event()

    def verified(self, secret):
        """Each message's id and payload. It raises if a signature is wrong."""
        verifier = standardwebhooks.Webhook(secret)
        return [(headers["webhook-id"], verifier.verify(body, headers)) for _, headers, body in list(self.requests)]

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()
        return self

    def __exit__(self, *_):
        self.closing.set()
        self.shutdown()
        self.server_close()
