"""Which tokens verify. The first table holds each hazard that bare libjwt was seen to have."""

import hashlib
import hmac
import json
import time

import pytest
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import ed25519, padding, utils

from support import needs
from support.github import Job
from support.tokens import b64, key, segment, unb64

P256_ORDER = 0xFFFFFFFF00000000FFFFFFFFFFFFFFFFBCE6FAADA7179E84F3B9CAC2FC632551
ALPHABET = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789-_"


class Forge:
    def __init__(self, github):
        self.github = github
        self.rsa, self.pinned, self.short = key(), key("pinned"), key("short", 512)
        self.ec = {bits: key(f"p{bits}", f"P-{bits}") for bits in (256, 384, 521)}
        self.edwards = ed25519.Ed25519PrivateKey.generate()
        usable = [self.rsa, self.short, *self.ec.values()]
        self.keys = [self.pinned.jwk(alg="RS256"), *(each.jwk() for each in usable)]

    def claims(self, **changes):
        return self.github.claims(Job(), **changes)

    def token(self, **changes):
        return self.rsa.sign(self.claims(**changes))

    def header(self, **members):
        return self.rsa.sign(self.claims(), header={"alg": "RS256", "kid": "first", **members})

    def payload(self, edit):
        return self.rsa.sign(edit(json.dumps(self.claims()).encode()))

    def signed(self, header, sign):
        text = f"{segment(header)}.{segment(self.claims())}"
        return f"{text}.{b64(sign(text.encode()))}"

    def mac(self, header, secret):
        return self.signed(header, lambda text: hmac.digest(secret, text, hashlib.sha256))

    def pss(self, text):
        sha256 = hashes.SHA256()
        return self.rsa.private.sign(text, padding.PSS(padding.MGF1(sha256), 32), sha256)

    def respelt(self, edit):
        """A valid token whose signature's text is edited. That text always has a - or a _."""
        while True:
            text, _, signature = self.token().rpartition(".")
            if set(signature) & set("-_"):
                return f"{text}.{edit(signature)}"

    def es256(self, edit):
        text, _, signature = self.ec[256].sign(self.claims(), "ES256").rpartition(".")
        return f"{text}.{b64(edit(unb64(signature)))}"

    def altered(self):
        header, _, signature = self.token().split(".")
        return f"{header}.{segment(self.claims(actor='other'))}.{signature}"


def halves(raw):
    return int.from_bytes(raw[:32], "big"), int.from_bytes(raw[32:], "big")


def soon(seconds):
    return int(time.time()) + seconds


VALID = {
    "RS256": lambda f: f.token(),
    "RS384": lambda f: f.rsa.sign(f.claims(), "RS384"),
    "RS512": lambda f: f.rsa.sign(f.claims(), "RS512"),
    "ES256": lambda f: f.ec[256].sign(f.claims(), "ES256"),
    "ES384": lambda f: f.ec[384].sign(f.claims(), "ES384"),
    "ES512": lambda f: f.ec[521].sign(f.claims(), "ES512"),
    "no typ": lambda f: f.header(),
    "no kid": lambda f: f.rsa.sign(f.claims(), header={"alg": "RS256"}),
    # Signers produce either s, so the other one is as valid as the first.
    "ES256 (r,n-s)": lambda f: f.es256(
        lambda raw: raw[:32] + (P256_ORDER - halves(raw)[1]).to_bytes(32, "big")
    ),
    "aud is an array": lambda f: f.token(aud=["other", "runnergate"]),
    "no nbf or iat": lambda f: f.token(nbf=None, iat=None),
    "lasts six hours": lambda f: f.token(exp=soon(21600)),
    "ends in a newline in its file": lambda f: f.token() + "\r\n",
}

ALGORITHM = "uses the algorithm"
FORGED = "signature does not verify"
NO_KEY = "has no usable"
SPELLING = "not canonical base64url"
PARTS = "does not have three parts"

INVALID = {
    "payload altered": (lambda f: f.altered(), FORGED),
    "signed by other key": (
        lambda f: f.pinned.sign(f.claims(), header={"alg": "RS256", "kid": "first"}),
        FORGED,
    ),
    "HS256, secret = public PEM": (
        lambda f: f.mac({"alg": "HS256", "kid": "first"}, f.rsa.public_pem()),
        ALGORITHM,
    ),
    "HS256, empty secret, JWK has alg": (
        lambda f: f.mac({"alg": "HS256", "kid": "pinned"}, b""),
        ALGORITHM,
    ),
    "HS256, empty secret, JWK lacks alg": (
        lambda f: f.mac({"alg": "HS256", "kid": "first"}, b""),
        ALGORITHM,
    ),
    "alg none, key given": (
        lambda f: f.signed({"alg": "none", "kid": "first"}, lambda _: b""),
        ALGORITHM,
    ),
    "alg none, no key": (lambda f: f.signed({"alg": "none"}, lambda _: b""), ALGORITHM),
    "RS256 junk sig, no key": (
        lambda f: f.signed({"alg": "RS256", "kid": "absent"}, lambda _: b"x" * 256),
        NO_KEY,
    ),
    "RS256 empty sig": (lambda f: f.respelt(lambda _: ""), "signature that is empty"),
    "RS512 token, RS256 pinned": (lambda f: f.pinned.sign(f.claims(), "RS512"), NO_KEY),
    "alg rs256": (lambda f: f.header(alg="rs256"), ALGORITHM),
    "PS256": (lambda f: f.signed({"alg": "PS256", "kid": "first"}, f.pss), ALGORITHM),
    "EdDSA": (lambda f: f.signed({"alg": "EdDSA"}, f.edwards.sign), ALGORITHM),
    "RSA-512 key": (lambda f: f.short.sign(f.claims()), NO_KEY),
    "typ at+jwt": (lambda f: f.header(typ="at+jwt"), "typ other than JWT"),
    "unknown crit": (lambda f: f.header(crit=["x"], x=1), "critical extensions"),
    "dup claim": (lambda f: f.payload(lambda raw: b'{"ref":"x",' + raw[1:]), "duplicate key"),
    "dup alg": (
        lambda f: f.mac(b'{"alg":"RS256","kid":"first","alg":"HS256"}', f.rsa.public_pem()),
        "duplicate key",
    ),
    "NUL escape in claim": (lambda f: f.token(ref="refs/heads/main\0x"), "not valid JSON"),
    "raw NUL + junk after JSON": (lambda f: f.payload(lambda raw: raw + b"\0junk"), "NUL byte"),
    "bad UTF-8": (
        lambda f: f.payload(lambda raw: raw.replace(b"octocat", b"\xff")),
        "not valid JSON",
    ),
    "payload is array": (lambda f: f.rsa.sign([f.claims()]), "not a JSON object"),
    "sig + ==": (lambda f: f.token() + "==", SPELLING),
    "sig + !junk": (lambda f: f.token() + "!junk", SPELLING),
    "non-base64 chars inside sig": (lambda f: f.respelt(lambda s: s[:8] + "*\n" + s[8:]), SPELLING),
    "sig + ..": (lambda f: f.token() + "..", PARTS),
    "4 segments": (lambda f: f.token() + ".AAAA", PARTS),
    "empty segments": (lambda f: "..", SPELLING),
    "sig in +/ alphabet": (
        lambda f: f.respelt(lambda s: s.replace("-", "+").replace("_", "/")),
        SPELLING,
    ),
    "sig spare bits set": (
        lambda f: f.respelt(lambda s: s[:-1] + ALPHABET[ALPHABET.index(s[-1]) | 1]),
        SPELLING,
    ),
    "payload + !junk, signed": (
        lambda f: f.rsa.sign_text(f.token().rpartition(".")[0] + "!junk"),
        SPELLING,
    ),
    "ES256 63 B": (lambda f: f.es256(lambda raw: raw[:63]), FORGED),
    "ES256 65 B": (lambda f: f.es256(lambda raw: raw + b"\0"), FORGED),
    "ES256 DER": (lambda f: f.es256(lambda raw: utils.encode_dss_signature(*halves(raw))), FORGED),
    "ES256 r=s=0": (lambda f: f.es256(lambda _: bytes(64)), FORGED),
    "ES256 on P-384 key": (lambda f: f.ec[384].sign(f.claims(), "ES256"), NO_KEY),
    "empty sig ES256": (lambda f: f.es256(lambda _: b""), "signature that is empty"),
    "expired": (lambda f: f.token(exp=soon(-3600)), "expired at"),
    "nbf in future": (lambda f: f.token(nbf=soon(3600)), "not valid before"),
    "iat in future": (lambda f: f.token(iat=soon(3600)), "issued in the future"),
    "no exp": (lambda f: f.token(exp=None), "exp is missing"),
    "exp is string": (lambda f: f.token(exp=str(soon(300))), "not a whole number"),
    "exp is real, future": (lambda f: f.token(exp=soon(300) + 0.5), "not a whole number"),
    "exp would overflow": (lambda f: f.token(exp=2**63 - 1), "not a whole number"),
    "12 MB token": (lambda f: f.token(ballast="x" * 9_000_000), "over the limit of 16 KiB"),
    "other issuer": (lambda f: f.token(iss="https://issuer.example"), "issuer is"),
    "other audience": (lambda f: f.token(aud="runnergate2"), 'audience is "runnergate2"'),
    "other audiences": (lambda f: f.token(aud=["a", "b"]), "audience is"),
    "no audience": (lambda f: f.token(aud=None), "audience is"),
    "brings its own key": (
        lambda f: key("own").sign(f.claims(), header={"alg": "RS256", "jwk": key("own").jwk()}),
        FORGED,
    ),
    "not a job's": (lambda f: f.token(repository=None), "no repository claim"),
}


@pytest.fixture
def forge(gate, github):
    forge = Forge(github)
    gate.write("keys.json", json.dumps({"keys": forge.keys}))
    return forge


@pytest.mark.parametrize("case", VALID)
def test_valid_token_passes(gate, forge, case):
    assert gate.explain_token(VALID[case](forge)).role == "plan"


@pytest.mark.parametrize("case", INVALID)
def test_any_other_token_is_denied(gate, forge, case):
    make, reason = INVALID[case]
    answer = gate.explain_token(make(forge))
    assert answer.status == 77
    assert reason in answer.why


def test_signature_with_a_newline_is_denied_when_it_is_part_of_the_token(gate, github):
    github.mint = lambda job, audience: key().sign(github.claims(job, audience)) + "\n"
    answer = gate.decide()
    assert answer.status == 77 and SPELLING in answer.why


@pytest.mark.parametrize(
    "options, at, reason",
    [
        ("", 1300 + 59, ""),
        ("", 1300 + 60, "expired at"),
        ("", 1000 - 60, ""),
        ("", 1000 - 61, "issued in the future"),
        ("leeway=0s", 1299, ""),
        ("leeway=0s", 1300, "expired at"),
        ("leeway=0s max-age=1m", 1060, ""),
        ("leeway=0s max-age=1m", 1061, "older than max-age"),
    ],
)
def test_time_limits_are_exact(gate, github, options, at, reason):
    gate.stack(oidc=f"jwks=keys.json {options}")
    answer = gate.explain_token(github.mint(Job(), iat=1000, nbf=700, exp=1300), "--at", at)
    assert reason in answer.why and answer.status == (77 if reason else 0)


def test_max_age_needs_iat(gate, github):
    gate.stack(oidc="jwks=keys.json max-age=5m")
    assert "iat is missing" in gate.explain_token(github.mint(Job(), iat=None)).why


@pytest.mark.parametrize(
    "flaw", [{"use": "enc"}, {"key_ops": ["encrypt"]}, {"e": "AQ"}, {"n": "!"}, {"d": "AQAB"}]
)
def test_unusable_keys_are_skipped(gate, github, flaw):
    junk = [7, {}, {"kty": "OKP", "kid": "first"}, key().jwk(**flaw)]
    gate.write("keys.json", json.dumps({"keys": junk}))
    assert NO_KEY in gate.explain_token(github.mint(Job())).why
    gate.write("keys.json", json.dumps({"keys": [*junk, key().jwk()]}))
    assert gate.explain_token(github.mint(Job())).status == 0


def test_real_github_token(gate):
    token = needs.data("tokens/github-2026-06-workflow_dispatch.jwt").read_text()
    gate.write("keys.json", needs.data("tokens/github.jwks.json").read_text())
    gate.write(
        "stack",
        "authenticate required oidc issuer=https://token.actions.githubusercontent.com "
        "audience=sigstore jwks=keys.json\nidentify required github\n",
    )
    gate.write(
        "rules",
        "owner sigstore-conformance id 131804563\n"
        "allow start {\nrepository sigstore-conformance/*\nbranch main\n}\n",
    )

    def explain(text, *arguments):
        return gate.explain_token(text, *arguments, action="start")

    answer = explain(token, "--at", "1781377264")
    assert answer.status == 0
    assert answer.job["actor"] == "github-actions[bot]" and answer.job["verified"] == "true"
    assert explain(token, "--at", "2026-06-13T19:01:04Z").status == 0
    assert "expired at 2026-06-13T19:06:04Z" in explain(token).why
    for at in [*range(0, len(token) - 1, 61), len(token) - 2]:
        changed = token[:at] + ("A" if token[at] != "A" else "B") + token[at + 1:]
        assert explain(changed, "--at", "1781377264").status == 77
