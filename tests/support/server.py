"""A loopback HTTP server whose next replies can be scripted."""

import collections
import datetime
import http.server
import ipaddress
import json
import socket
import ssl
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
        elif reply != RESET:
            self.send(*reply)

    def send(self, status, body="", headers=None):
        data = (body if isinstance(body, str) else json.dumps(body)).encode()
        self.send_response(status)
        for name, value in {"Content-Length": len(data), **(headers or {})}.items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(data)

    do_GET = do_POST = do_PUT = do_CONNECT = serve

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


def write_certificate(path):
    """Writes a self-signed certificate for 127.0.0.1, with its key."""
    private = Key("tls", "P-256").private
    name = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, "loopback")])
    now = datetime.datetime.now(datetime.timezone.utc)
    day = datetime.timedelta(days=1)
    address = x509.IPAddress(ipaddress.ip_address("127.0.0.1"))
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
    """Replies are (status, body[, headers]), RESET or HANG. `script[path]` goes first."""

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

    def count(self, path):
        return sum(request.path == path for request in self.requests)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.closing.set()
        self.listener.shutdown()
        self.listener.server_close()
