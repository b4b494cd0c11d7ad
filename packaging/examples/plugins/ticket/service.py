"""Runs a command beside a stand-in ticket service on loopback, whose address is in $SERVICE."""

import http.server
import os
import subprocess
import sys
import threading
import urllib.parse

REPLIES = {"CHG-1": (200, "open"), "CHG-2": (200, "closed"), "CHG-3": (503, "down")}


class Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self) -> None:
        query = dict(urllib.parse.parse_qsl(urllib.parse.urlsplit(self.path).query))
        status, body = REPLIES.get(query.get("ticket", ""), (404, ""))
        self.send_response(status)
        self.end_headers()
        self.wfile.write(body.encode())

    def log_message(self, *_: object) -> None:
        pass


def main() -> int:
    server = http.server.HTTPServer(("127.0.0.1", 0), Handler)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    address = f"http://127.0.0.1:{server.server_port}/state"
    return subprocess.call(sys.argv[1:], env={**os.environ, "SERVICE": address})


if __name__ == "__main__":
    sys.exit(main())
