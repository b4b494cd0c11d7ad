"""A loopback HTTP server whose next replies can be scripted."""

import collections
import contextlib
import datetime
import http.server
import ipaddress
import json
import os
import select
import socket
import ssl
import struct
import threading
import urllib.parse

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization

from .tokens import Key

Request = collections.namedtuple("Request", "method path query headers body")
RESET = "reset"
HANG = "hang"


class Handler(http.server.BaseHTTPRequestHandler):
    def serve(self):
        owner = self.server.owner
        url = urllib.parse.urlsplit(self.path)
        body = self.rfile.read(int(self.headers.get("Content-Length", 0))).decode()
        path = self.path if self.command == "CONNECT" else url.path
        query = dict(urllib.parse.parse_qsl(url.query))
        request = Request(self.command, path, query, self.headers, body)
        owner.requests.append(request)
        scripted = owner.script[path]
        reply = scripted.pop(0) if scripted else owner.answer(request)
        if reply == HANG:
            owner.closing.wait()
        elif callable(reply):
            reply(self)
        elif reply != RESET:
            self.send(*reply)

    def send(self, status, body="", headers=None):
        data = (body if isinstance(body, str) else json.dumps(body)).encode()
        self.send_response(status)
        for name, value in {"Content-Length": len(data), **(headers or {})}.items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(data)

    do_GET = do_HEAD = do_POST = do_PUT = do_DELETE = do_CONNECT = serve

    def log_message(self, *_):
        pass


class Listener(http.server.ThreadingHTTPServer):
    request_queue_size = 256

    def handle_error(self, *_):
        """Clients hang up on purpose."""


def free_address():
    """For a real server, which cannot be handed a socket."""
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return "127.0.0.1:%d" % probe.getsockname()[1]


def stream(head, piece=b"", pause=0):
    """A reply of these very bytes: the head, and then any piece until the client has gone."""

    def reply(handler):
        handler.wfile.write(head)
        while piece and not handler.server.owner.closing.wait(pause):
            handler.wfile.write(piece)

    return reply


def abort(handler):
    """A reply that is a TCP reset, where RESET merely closes the connection."""
    handler.connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
    os.close(handler.connection.detach())


def tunnel(server):
    """A proxy's reply to CONNECT. It leads to this server, whichever host was asked for."""

    def reply(handler):
        with socket.create_connection(server.listener.server_address) as far:
            handler.wfile.write(b"HTTP/1.1 200 Connection established\r\n\r\n")
            other = {far: handler.connection, handler.connection: far}
            while data := (end := select.select(list(other), [], [])[0][0]).recv(65536):
                other[end].sendall(data)

    return reply


def write_certificate(path, host="127.0.0.1", expired=False):
    """Writes a self-signed certificate, with its key."""
    private = Key("tls", "P-256").private
    name = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, "loopback")])
    now = datetime.datetime.now(datetime.timezone.utc)
    day = datetime.timedelta(days=1)
    now -= 2 * day * expired
    numeric = host[0].isdigit()
    address = x509.IPAddress(ipaddress.ip_address(host)) if numeric else x509.DNSName(host)
    certificate = (
        x509.CertificateBuilder(name, name, private.public_key(), 1, None, None)
        .not_valid_before(now - day)
        .not_valid_after(now + day)
        .add_extension(x509.SubjectAlternativeName([address]), critical=False)
        .sign(private, hashes.SHA256())
    )
    pem = serialization.Encoding.PEM
    secret = private.private_bytes(
        pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )
    path.write_bytes(certificate.public_bytes(pem) + secret)
    return path


class Server:
    """Replies are (status, body[, headers]), RESET, HANG or a function of the handler.

    `script[path]` goes first.
    """

    def __init__(self, certificate=None):
        self.requests = []
        self.script = collections.defaultdict(list)
        self.closing = threading.Event()
        self.listener = Listener(("127.0.0.1", 0), Handler)
        self.listener.owner = self
        if certificate:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(certificate)
            self.listener.socket = context.wrap_socket(self.listener.socket, server_side=True)
        scheme = "https" if certificate else "http"
        self.url = f"{scheme}://127.0.0.1:{self.listener.server_port}"
        threading.Thread(target=self.listener.serve_forever, args=(0.01,), daemon=True).start()

    def answer(self, request):
        return 403, "refused"

    @contextlib.contextmanager
    def holding(self):
        """Answers wait until the block ends. It gets an event, which a request sets."""
        arrived, released, answer = threading.Event(), threading.Event(), self.answer

        def hold(request):
            arrived.set()
            released.wait(60)
            return answer(request)

        self.answer = hold
        try:
            yield arrived
        finally:
            released.set()

    def count(self, path):
        return sum(request.path == path for request in self.requests)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.closing.set()
        self.listener.shutdown()
        self.listener.server_close()
