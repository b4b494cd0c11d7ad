"""A real Vault dev server, as something that can be changed behind Terraform's back."""

import json
import secrets
import subprocess
import time
import urllib.request

from .server import free_address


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
        urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request).close()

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
