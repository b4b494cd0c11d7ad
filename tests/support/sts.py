"""A stand-in for AWS's Security Token Service."""

import urllib.parse

from .server import Server

SECRET = "secret/key+of&the=role"
CREDENTIALS = f"""<?xml version="1.0"?>
<AssumeRoleWithWebIdentityResponse xmlns="https://sts.amazonaws.com/doc/2011-06-15/">
  <AssumeRoleWithWebIdentityResult>
    <Credentials>
      <SessionToken>{"s" * 9000}</SessionToken>
      <SecretAccessKey>{SECRET.replace("&", "&amp;")}</SecretAccessKey>
      <Expiration>2026-12-25T14:00:00.123Z</Expiration>
      <AccessKeyId>ASIAEXAMPLE</AccessKeyId>
    </Credentials>
  </AssumeRoleWithWebIdentityResult>
</AssumeRoleWithWebIdentityResponse>"""


def error(status, code, message=""):
    body = f"<Error><Type>Sender</Type><Code>{code}</Code><Message>{message}</Message></Error>"
    return status, f"<ErrorResponse>{body}</ErrorResponse>"


class STS(Server):
    def answer(self, request):
        return 200, CREDENTIALS

    def form(self):
        return dict(urllib.parse.parse_qsl(self.requests[-1].body))
