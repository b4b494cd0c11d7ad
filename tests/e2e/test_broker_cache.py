"""A broker's cache of providers, filled from a network mirror."""

import base64
import hashlib
import io
import zipfile

import pytest

from support import needs
from support.broker import provisioner
from support.pipeline import newest, only_terraform
from support.server import Server, stream, write_certificate

VERSION = "3.9.0"
REQUIRED = """
terraform {
  required_providers {
    random = { source = "example.com/%s/random" }
  }
}
"""
RANDOM = 'resource "random_id" "a" {\n  byte_length = 4\n}\n'
PROGRAM = f"terraform-provider-random_v{VERSION}"


class Mirror(Server):
    """Terraform's network mirror protocol, with a provider named random for each owner."""

    def __init__(self, certificate, programs):
        super().__init__(certificate)
        self.programs = programs

    def answer(self, request):
        *_, owner, _, name = request.path.split("/")
        kind = {"Content-Type": "application/json"}
        if name == "index.json":
            return 200, {"versions": {VERSION: {}}}, kind
        if name == f"{VERSION}.json":
            platforms = ("linux_amd64", "linux_arm64")
            return 200, {"archives": dict.fromkeys(platforms, {"url": "package.zip"})}, kind
        packed = io.BytesIO()
        member = zipfile.ZipInfo(PROGRAM)
        member.external_attr = 0o100755 << 16
        with zipfile.ZipFile(packed, "w") as archive:
            archive.writestr(member, self.programs[owner])
        head = b"HTTP/1.0 200 OK\r\nContent-Length: %d\r\n\r\n" % packed.tell()
        return stream(head + packed.getvalue())

    def downloads(self, owner):
        return self.count(f"/example.com/{owner}/random/package.zip")

    def hash(self, owner):
        listing = f"{hashlib.sha256(self.programs[owner]).hexdigest()}  {PROGRAM}\n"
        return "h1:" + base64.b64encode(hashlib.sha256(listing.encode()).digest()).decode()

    def files(self, owner, *hashed):
        """They ask for the owner's provider, and the lock file has the hashes of `hashed`."""
        hashes = ", ".join(f'"{self.hash(each)}"' for each in hashed)
        lock = f'provider "example.com/{owner}/random" {{\n'
        lock += f'  version = "{VERSION}"\n  hashes = [{hashes}]\n}}\n'
        return {"providers.tf": REQUIRED % owner, ".terraform.lock.hcl": lock}


@pytest.fixture
def mirror(gate, broker):
    (real,) = needs.package("providers").glob("plugins/*/hashicorp/random/*/*/terraform-provider-*")
    programs = {"acme": real.read_bytes(), "other": b"#!/bin/sh\necho SWAPPED\n"}
    certificate = write_certificate(gate.folder / "mirror.pem")
    with Mirror(certificate, programs) as server:
        method = 'network_mirror { url = "%s/" }' % server.url
        (gate.folder / "cli.tfrc").write_text("provider_installation {\n  %s\n}\n" % method)
        broker.settings(f"expose {certificate}", f"env SSL_CERT_FILE={certificate}")
        yield server


# Every way to change the provider that Terraform has just run, and to add one.
SPOIL = """
installed=$(echo .terraform/providers/example.com/acme/random/*/*)
entry=$(readlink -e "$installed") || exit
echo "found $entry"
chmod -R u+w "$entry/.."
for file in "$entry"/*; do echo SWAPPED >"$file"; rm -f "$file"; done
touch "$entry/more"
mv "${entry%/*}" "${entry%/*}-moved"
mkdir /providers/more
rm "$installed" && mkdir "$installed" && echo SWAPPED >"$installed/terraform-provider-random"
"""


@newest
def test_provider_cache_is_filled_once_and_stays_as_it_is(project, broker, backend, mirror):
    def cached():
        cache = broker.state / "providers"
        cache.chmod(0o700)
        paths = sorted(it for it in cache.rglob("*") if it.name != "tally")
        cache.chmod(0o300)
        return {it: it.is_file() and hashlib.sha256(it.read_bytes()).digest() for it in paths}

    honest = {**mirror.files("acme", "acme"), "random.tf": RANDOM}
    project.commit({**honest, "main.tf": provisioner("sh spoil.sh"), "spoil.sh": SPOIL})
    assert "random_id.a will be created" in project.plan().stdout
    filled = cached()
    assert [path.name for path in filled].count(PROGRAM) == 1
    project.next_job()
    assert "found /providers/" in project.apply().stdout
    assert cached() == filled and mirror.downloads("acme") == 1
    assert "No changes" in project.plan().stdout and mirror.downloads("acme") == 1

    # The other provider gets into the cache, and a lock file gives its hash to the first.
    backend.states.clear()
    project.commit(mirror.files("other", "other"))
    assert "SWAPPED" in project.plan(status=1).stderr and mirror.downloads("other") == 1
    assert len(cached()) == 2 * len(filled)
    project.commit(mirror.files("acme", "other"))
    assert "checksums" in project.run("init", status=1).stderr
    fetched = mirror.downloads("acme")
    project.commit(mirror.files("acme", "other", "acme"))
    assert "random_id.a will be created" in project.plan().stdout
    assert mirror.downloads("acme") == fetched and filled.items() <= cached().items()


@only_terraform
def test_provider_cache_takes_no_refused_provider_and_has_a_limit(project, broker, mirror):
    tally = broker.state / "providers/tally"
    rules = (broker.config / "rules").read_text()
    broker.edit_target("providers example.com/acme/*")
    project.commit(mirror.files("other", "other"))
    assert "example.com/other/random" in project.refused("init") and not tally.exists()

    broker.rules(rules)
    broker.write("broker", (broker.config / "broker").read_text() + "max-disk 2M\n")
    for fits in (True, True, False):
        mirror.programs["other"] += b"#\n"
        project.commit(mirror.files("other", "other"))
        assert ("cache of providers is full" not in project.run("init").stderr) == fits
        fetched = mirror.downloads("other")
        project.run("init")
        assert (mirror.downloads("other") == fetched) == fits
