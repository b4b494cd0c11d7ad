"""A private copy of the build, and an environment from which no tool can reach out."""

import os
import shutil


def copy_build(build, home):
    """The copy is trusted whatever the umask and the folders of the build tree are."""
    for pattern in ("runnergate", "http.so", "plugins/*.so", "tests/*.so", "packaging/*.sh"):
        for source in build.glob(pattern):
            copy = home / source.relative_to(build)
            copy.parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(source, copy)
            copy.chmod(0o755)
    return home / "runnergate"


def is_sanitized(home):
    return b"__asan_init" in (home / "runnergate").read_bytes()


def environment(folder, proxy):
    """`proxy` is the URL of a loopback server that refuses everything."""
    (folder / "mirror").mkdir()
    (folder / "cli.tfrc").write_text(
        "disable_checkpoint = true\n"
        f'provider_installation {{\n  filesystem_mirror {{ path = "{folder}/mirror" }}\n}}\n'
    )
    return {
        "PATH": os.environ["PATH"],
        "HOME": str(folder),
        "TF_CLI_CONFIG_FILE": str(folder / "cli.tfrc"),
        "CHECKPOINT_DISABLE": "1",
        "AWS_EC2_METADATA_DISABLED": "true",
        "MINIO_UPDATE": "off",
        "MINIO_BROWSER": "off",
        "MINIO_CALLHOME_ENABLE": "off",
        "HTTPS_PROXY": proxy,
        "HTTP_PROXY": proxy,
        "NO_PROXY": "127.0.0.1",
    }


def write_shim(home, config, path, name="github.sh", program=None):
    """Points a built shim at a configuration and a program, as an administrator would."""
    settings = {"runnergate": program or home / "runnergate", "config": config}
    lines = (home / "packaging" / name).read_text().splitlines()
    for number, line in enumerate(lines):
        setting = line.partition("=")[0]
        if setting in settings:
            lines[number] = f"{setting}='{settings[setting]}'"
    path.write_text("\n".join(lines) + "\n")
    return path
