"""Makes JWTs byte by byte, so that malformed ones can be made too."""

import base64
import functools
import json

from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec, padding, rsa, utils

HASHES = {"256": hashes.SHA256, "384": hashes.SHA384, "512": hashes.SHA512}
CURVES = {"P-256": ec.SECP256R1, "P-384": ec.SECP384R1, "P-521": ec.SECP521R1}


def b64(data):
    return base64.urlsafe_b64encode(data).rstrip(b"=").decode()


def unb64(text):
    return base64.urlsafe_b64decode(text + "=" * (-len(text) % 4))


def segment(value):
    return b64(value if isinstance(value, bytes) else json.dumps(value).encode())


def claims_of(token):
    return json.loads(unb64(token.split(".")[1]))


def integer(number, size=None):
    return b64(number.to_bytes(size or (number.bit_length() + 7) // 8, "big"))


class Key:
    def __init__(self, kid, kind):
        """`kind` is a curve's name, or the size of an RSA key."""
        self.kid = kid
        self.curve = kind if kind in CURVES else None
        if self.curve:
            self.private = ec.generate_private_key(CURVES[kind]())
        else:
            self.private = rsa.generate_private_key(65537, kind)
        self.size = (self.private.key_size + 7) // 8

    def jwk(self, **extra):
        numbers = self.private.public_key().public_numbers()
        if self.curve:
            members = {"kty": "EC", "crv": self.curve}
            members.update(x=integer(numbers.x, self.size), y=integer(numbers.y, self.size))
        else:
            members = {"kty": "RSA", "n": integer(numbers.n), "e": integer(numbers.e)}
        return {"kid": self.kid, "use": "sig", **members, **extra}

    def public_pem(self):
        return self.private.public_key().public_bytes(
            serialization.Encoding.PEM, serialization.PublicFormat.SubjectPublicKeyInfo
        )

    def signature(self, text, alg):
        digest = HASHES[alg[2:]]()
        if not self.curve:
            return self.private.sign(text.encode(), padding.PKCS1v15(), digest)
        r, s = utils.decode_dss_signature(self.private.sign(text.encode(), ec.ECDSA(digest)))
        return r.to_bytes(self.size, "big") + s.to_bytes(self.size, "big")

    def sign_text(self, text, alg="RS256"):
        return f"{text}.{b64(self.signature(text, alg))}"

    def sign(self, claims, alg="RS256", header=None):
        header = header or {"alg": alg, "kid": self.kid, "typ": "JWT"}
        return self.sign_text(f"{segment(header)}.{segment(claims)}", alg)


@functools.cache
def key(kid="first", kind=2048):
    return Key(kid, kind)
