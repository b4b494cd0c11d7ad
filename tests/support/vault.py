"""A real Vault dev server."""

import json
import secrets
import subprocess
import time
import urllib.error
import urllib.request

from .server import free_address
from .tokens import key


class Vault:
    def __init__(self, environment):
        address = free_address()
        self.variables = {"VAULT_ADDR": f"http://{address}", "VAULT_TOKEN": secrets.token_hex(8)}
        self.process = subprocess.Popen(
            ["vault", "server", "-dev", "-dev-no-store-token", f"-dev-listen-address={address}"],
            env={**environment, "VAULT_DEV_ROOT_TOKEN_ID": self.variables["VAULT_TOKEN"]},
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
        )

    def call(self, method, path, **body):
        request = urllib.request.Request(
            f"{self.variables['VAULT_ADDR']}/v1/{path}",
            json.dumps(body).encode() if body else None,
            {"X-Vault-Token": self.variables["VAULT_TOKEN"]},
            method=method,
        )
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request) as reply:
            return json.loads(reply.read() or "null")

    def trust(self, issuer, mount="jwt"):
        """Enables the JWT method, for the tokens that the stand-ins sign."""
        keys = [key().public_pem().decode()]
        self.call("POST", f"sys/auth/{mount}", type="jwt")
        self.call("POST", f"auth/{mount}/config", bound_issuer=issuer, jwt_validation_pubkeys=keys)

    def admits(self, role, token):
        try:
            return bool(self.call("POST", "auth/jwt/login", role=role, jwt=token)["auth"])
        except urllib.error.HTTPError as error:
            assert error.code == 400 and b"error validating" in error.read()
            return False

    def __enter__(self):
        deadline = time.monotonic() + 60
        while True:
            try:
                self.call("GET", "sys/mounts/secret")
                return self
            except OSError:
                if time.monotonic() > deadline or self.process.poll() is not None:
                    self.__exit__()
                    raise
                time.sleep(0.05)

    def __exit__(self, *_):
        self.process.kill()
        self.process.wait()
