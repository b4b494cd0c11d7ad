"""Saved plans made by hand, for what no real Terraform would write."""

import io
import warnings
import zipfile

DELETE = 5


def varint(number):
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + varint(number >> 7)


def field(number, value):
    if isinstance(value, int):
        return varint(number << 3) + varint(value)
    value = value if isinstance(value, bytes) else value.encode()
    return varint(number << 3 | 2) + varint(len(value)) + value


def change(address, action=DELETE, more=b""):
    return field(3, field(13, address) + field(9, field(1, action)) + more)


def message(*parts, version="1.15.5", complete=1):
    backend = field(1, "local") + field(2, field(1, b"\x80")) + field(3, "default")
    head = field(1, 3) + field(13, backend) + field(14, version) + field(26, complete)
    return head + b"".join(parts)


def members(tfplan, product="terraform", name="main.tf", source=""):
    return [
        ("tfplan", tfplan),
        ("tfstate", '{"version": 4, "serial": 1, "lineage": "x"}'),
        (f"tfconfig/m-/{name}", source),
        ("tfconfig/modules.json", '[{"Key": "", "Dir": "."}]'),
        (".terraform.lock.hcl", f'# This file is maintained automatically by "{product} init".'),
    ]


def archive(entries, before=b""):
    """With `before`, the offsets allow for it, as `zip -A` would make them."""
    data = io.BytesIO(before)
    data.seek(0, io.SEEK_END)
    with warnings.catch_warnings(), zipfile.ZipFile(data, "w", zipfile.ZIP_DEFLATED) as file:
        warnings.simplefilter("ignore")  # about the duplicate names that some tests want
        for name, content in entries:
            file.writestr(name, content)
    return data.getvalue()


def plan(*parts, **more):
    return archive(members(message(*parts), **more))
