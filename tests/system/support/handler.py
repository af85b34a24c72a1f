"""An HTTP handler on 127.0.0.1, whose answers a test chooses."""

import collections
import contextlib
import http.server
import socket
import threading
import time

from .ports import free_port

Request = collections.namedtuple("Request", "path headers body client time method")


class _Exchange(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def setup(self):
        super().setup()
        self.server.connections.append(self.connection)

    def do_POST(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        request = Request(self.path, self.headers, body, self.client_address, time.monotonic(), self.command)
        self.server.owner.requests.append(request)
        answer = self.server.owner.answer(request)
        if not isinstance(answer, tuple):
            self.wfile.write(answer or b"")
            self.close_connection = True
            return
        status, body, *headers = answer
        self.send_response(status)
        for name, value in [*headers, ("Content-Length", len(body))]:
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)

    do_GET = do_PUT = do_DELETE = do_POST

    def log_message(self, *_):
        pass


class Handler:
    """`answer` returns a status, a body and any (name, value) headers, or else bytes to send before hanging up."""

    def __init__(self, tls=None):
        self.answer = lambda request: (200, request.body.upper())
        self.requests = []
        self.port = free_port()
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{self.port}/run"
        self._tls = tls
        self._server = None

    def start(self):
        self._server = server = http.server.ThreadingHTTPServer(("127.0.0.1", self.port), _Exchange)
        server.owner, server.connections = self, []
        server.handle_error = lambda *_: None
        if self._tls:
            server.socket = self._tls.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()

    def open_connections(self):
        return sum(connection.fileno() >= 0 for connection in self._server.connections)

    def stop(self):
        if server := self._server:
            self._server = None
            server.shutdown()
            server.server_close()
            for connection in server.connections:
                with contextlib.suppress(OSError):
                    connection.shutdown(socket.SHUT_RDWR)
