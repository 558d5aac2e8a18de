"""A server of one file on the loopback interface."""

import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        hub = self.server
        hub.requests.append((self.path, self.headers["Authorization"]))
        hub.may_answer.wait(60)
        hub.ranges.append(self.headers["Range"])
        status, body, headers = hub.first.pop(0) if hub.first else (hub.status, hub.body, hub.headers)
        if status is None:
            return  # without a word
        self.send_response(status)
        for header in ({"Content-Length": len(body)} | headers).items():
            self.send_header(*header)
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


class Hub(ThreadingHTTPServer):
    def __init__(self, body=b""):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.requests, self.ranges = [], []
        self.first = []  # the answers before the lasting one
        self.may_answer = threading.Event()
        self.may_answer.set()
        self.answer(200, body)
        threading.Thread(target=self.serve_forever, args=[0.05], daemon=True).start()

    def answer(self, status, body=b"", headers=None):
        self.status, self.body, self.headers = status, body, headers or {}

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()
