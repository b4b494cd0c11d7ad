"""runnergate as an administrator installs it and a runner's user meets it."""

import contextlib
import json
import pathlib
import re
import shutil
from concurrent.futures import ThreadPoolExecutor

import pytest
import roots

from support import guides, needs, processes, sandbox, worker
from support.broker import GIT, Backend, provisioner
from support.gate import PINS
from support.github import KEYS, GitHub, Job, fork
from support.server import Server

LOG = "/var/log/runnergate/audit.jsonl"
BROKER_LOG = "/var/log/runnergate-broker/audit.jsonl"
BROKER_UNITS = ["runnergate-broker.service", "runnergate-broker.socket"]
MAIN = Job(environment="prod")
RULES = """
target prod {
    repository  acme/network
    directory   envs/prod
}

allow start {
    repository  acme/*
}

allow plan apply on prod {
    event        push
    branch       main
    environment  prod
}
"""


class Runner:
    """A machine on which runnergate is installed under `prefix`."""

    def __init__(self, root, prefix, github, proxy):
        self.root, self.prefix, self.github = root, prefix, github
        root.run("useradd", "--create-home", "--user-group", "runner")
        shutil.copyfile(shutil.which(needs.tool("tofu")), root / "/usr/local/bin/tofu")
        (root / "/usr/local/bin/tofu").chmod(0o755)
        self.environment = sandbox.environment(root / "/srv", proxy.url)
        self.environment.update(
            PATH=f"{prefix}/lib/runnergate/bin:{prefix}/bin:{roots.PATH}", HOME="/home/runner"
        )
        self.log = "syslog=yes"

    def configure(self, *lines):
        stack = [
            f"authenticate required oidc issuer={self.github.url} audience=runnergate "
            "cache=/var/cache/runnergate",
            "identify required github",
            f"audit required log {self.log}",
        ]
        self.root.write("/etc/runnergate/stack", "\n".join([*stack, *lines, ""]))
        self.root.write("/etc/runnergate/rules", PINS + RULES)

    def run(self, *command, job=None, **more):
        variables = self.github.variables(job, self.root / "/srv") if job else {}
        variables = {**self.environment, **variables}
        inside = {name: text.replace(str(self.root.top), "") for name, text in variables.items()}
        return self.root.run(*command, **{"user": "runner", "env": inside, **more})

    def check_out(self, name):
        folder = f"/home/runner/{name}/envs/prod"
        self.run("mkdir", "-p", folder, f"/home/runner/{name}/.git")
        self.root.write(f"{folder}/main.tf", 'resource "terraform_data" "a" {}\n')
        self.run("tofu", "init", job=MAIN, cwd=folder)
        return folder

    def starts(self, job):
        """Whether any step runs after the hook. The stand-in worker needs Python."""
        self.root.write("/srv/worker.py", pathlib.Path(worker.__file__).read_text())
        hook = ["bash", "-e", f"{self.prefix}/share/runnergate/hooks/github.sh"]
        said = self.run("python3", "/srv/worker.py", "/tmp/report", "real", *hook, job=job)
        result = json.loads((self.root / "/tmp/report").read_text())
        assert result["status"] == (0 if result["always_ran"] else 77), said
        return result["always_ran"]

    def refresh(self):
        """Runs the service's command, since systemd does not run here."""
        (unit,) = (self.root / self.prefix).glob("lib/systemd/system/runnergate-refresh.service")
        self.root.shell(re.search("^ExecStart=(.*)", unit.read_text(), re.M)[1])

    def do_the_main_job(self):
        self.configure()
        self.run("runnergate", "check")
        self.run("sh", "-c", ": >>/etc/runnergate/rules", status=2)
        self.refresh()

        planned, applied = self.check_out("plan"), self.check_out("apply")
        self.run("tofu", "plan", "-out=plan", job=MAIN, cwd=planned)
        self.run("cp", "plan", "plan.seal", applied, cwd=planned)
        branch = Job(ref="refs/heads/feature/x", environment="prod")
        said = self.run("tofu", "apply", "plan", job=branch, cwd=applied, status=1)
        assert 'is "feature/x", the rule needs "main"' in said
        assert "1 added" in self.run("tofu", "apply", "plan", job=MAIN, cwd=applied)

        self.root.apt("install", "python3")  # only now, lest it bring a library that we forgot
        assert self.starts(MAIN)
        assert not self.starts(fork("pull_request_target"))
        assert self.github.count(KEYS) == 1, "jobs use the keys that root cached"

    def build_the_example_plugin(self):
        script = f"""
            cc -shared -fPIC $(pkg-config --cflags runnergate) -o /tmp/freeze.so \
                {self.prefix}/share/runnergate/examples/plugins/freeze/freeze.c
            install -m 644 /tmp/freeze.so "$(pkg-config --variable=plugindir runnergate)"
        """
        search = {"PKG_CONFIG_PATH": f"{self.prefix}/share/pkgconfig"}
        self.root.shell(script, env={} if self.prefix.startswith("/usr") else search)
        self.configure("authorize required freeze from=2000-01-01 through=2999-12-31")
        decide = ["runnergate", "decide", "--action=apply", "--target=prod"]
        assert "the change freeze lasts" in self.run(*decide, job=MAIN, status=77)


@pytest.fixture
def servers():
    with GitHub() as github, Server() as proxy:
        yield github, proxy
    assert not proxy.requests, "something tried to reach the network"


def install(root, package, *more):
    (deb,) = (needs.ROOT / "build/deb").glob(f"{package}_*.deb")
    shutil.copy(deb, root / "/srv")
    root.apt("install", f"/srv/{deb.name}", *more)


@pytest.fixture
def packaged(servers):
    with roots.overlay(roots.bootstrapped()) as root:
        install(root, "runnergate")
        runner = Runner(root, "/usr", *servers)
        root.run("adduser", "runner", "runnergate")
        runner.log = f"file={LOG}"
        yield runner


def decisions(root, path=LOG):
    return [json.loads(line)["decision"] for line in (root / path).read_text().splitlines()]


def test_package(packaged):
    packaged.do_the_main_job()
    assert decisions(packaged.root)[-2:] == ["allow", "deny"]


def test_init_fills_the_empty_folder_with_what_the_runner_can_use(packaged):
    assert not list((packaged.root / "/etc/runnergate").iterdir())
    ids = "--repository acme/network --repository-id 812345671 --owner-id 4471"
    packaged.root.shell(f"umask 077; runnergate init {ids}")
    assert " 0 failed" in packaged.run("runnergate", "test", "/etc/runnergate/rules.cases")


def test_first_plan_takes_three_commands_after_the_package(packaged):
    """The stand-in's address is all that a user on github.com would leave out."""
    github = packaged.github
    github.script["/repos/acme/network"] = [
        (200, {"id": 812345671, "full_name": "acme/network", "owner": {"id": 4471}})
    ]
    stand_in = ["--issuer", github.url, "--api", github.url]
    packaged.root.run("runnergate", "init", "--repository", "acme/network", *stand_in)
    folder = packaged.check_out("first")  # which runs `tofu init`
    said = packaged.run("tofu", "plan", "-no-color", job=Job(), cwd=folder)
    assert "runnergate: allowed: plan on prod" in said and "1 to add" in said


def test_doctor_finds_nothing_in_the_documented_setup(packaged):
    root, folder = packaged.root, "/opt/actions-runner"
    packaged.configure()
    packaged.refresh()
    for name in (".path", "runsvc.sh", "bin/Runner.Listener", "externals/node"):
        root.write(f"{folder}/{name}", "")
    root.write(f"{folder}/.runner", "{}")
    root.run("chown", "-R", "runner:", folder)
    doctor = guides.blocks("runners.md", "Check the machine")[0].split()[1:]
    findings = json.loads(root.run(*doctor, "--json", status=78))["findings"]
    root.shell(next(item["mend"] for item in findings if item["id"] == "no-hook"))
    hook = guides.blocks("github.md", "3. Turn on the hook")[0]
    assert (root / folder / ".env").read_text() == f"\n{hook}"
    root.shell(guides.blocks("doctor.md", "Lock the runner's folder")[0])
    assert "0 errors, 0 warnings and 0 not checked" in root.run(*doctor)


def test_plugin_builds_with_the_dev_package_and_a_compiler(packaged):
    root = packaged.root
    assert not (root / "/usr/share/runnergate/examples/plugins").exists()
    install(root, "runnergate-dev", "gcc", "libc6-dev")
    pages = {path.stem for path in (root / "/usr/share/man").glob("man?/runnergate*.gz")}
    assert pages == {path.name for path in needs.ROOT.glob("docs/man/*.[1-8]")}
    packaged.build_the_example_plugin()


def test_links_in_the_guides_lead_somewhere(packaged):
    root = packaged.root
    install(root, "runnergate-dev")
    links = [
        root / link if link.startswith("/") else guide.parent / link
        for guide in (root / "/usr/share/doc/runnergate").rglob("*.md")
        for link in re.findall(r"\]\((?!https:)([^)#]+)", guide.read_text())
    ]
    assert links and [link for link in links if not link.exists()] == []


def test_every_binary_is_hardened(packaged):
    home = packaged.root / "/usr/lib/runnergate"
    for path in (home / "runnergate", home / "http.so", *home.glob("plugins/*.so")):
        said = roots.host("readelf", "--wide", "--headers", "--dynamic", "--dyn-syms", path)
        for mark in (r"Type: +DYN", "GNU_RELRO", "BIND_NOW", "GNU_STACK.* RW ", "__stack_chk_fail"):
            assert re.search(mark, said), f"{path.name} lacks {mark}"
    assert "printf_chk" in roots.host("readelf", "--wide", "--dyn-syms", home / "runnergate")


def test_runner_writes_the_log_after_rotation_and_cannot_read_it(packaged):
    root, decide = packaged.root, ["runnergate", "decide", "--action=start"]
    root.apt("install", "logrotate")
    packaged.configure()
    packaged.run(*decide, job=MAIN)
    root.run("logrotate", "--force", "/etc/logrotate.d/runnergate")
    packaged.run(*decide, job=fork("pull_request_target"), status=77)
    assert (decisions(root, f"{LOG}.1"), decisions(root)) == (["allow"], ["deny"])
    for command in ("cat", "rm"):
        assert "Permission denied" in packaged.run(command, LOG, status=1)
    root.run("logrotate", "--force", "/etc/logrotate.d/runnergate")
    for old in (f"{LOG}.1", f"{LOG}.2.gz"):
        packaged.run("sh", "-c", 'test -e "$0" && ! test -w "$0"', old)


def test_timer_is_enabled_and_systemd_accepts_the_units(packaged):
    root = packaged.root
    root.apt("install", "systemd")
    assert root.run("systemctl", "is-enabled", "runnergate-refresh.timer") == "enabled\n"
    units = ["runnergate-refresh.timer", "runnergate-refresh.service"]
    assert root.run("systemd-analyze", "verify", "--man=no", *units) == ""


def test_upgrade_and_removal_keep_the_log_and_purging_keeps_the_configuration(packaged):
    root = packaged.root
    packaged.configure()
    packaged.refresh()
    packaged.run("runnergate", "decide", "--action=start", job=MAIN)
    install(root, "runnergate", "--reinstall")
    root.apt("remove", "runnergate")
    assert decisions(root) == ["allow"]
    root.apt("purge", "runnergate")
    left = root.run("find", "/etc", "/usr", "/var/cache", "/var/log", "-name", "runnergate*")
    assert {path for path in left.split() if "/apt/" not in path} == {"/etc/runnergate"}
    assert (root / "/etc/runnergate/rules").exists()


def test_kubernetes_values_name_the_packages_paths(packaged):
    values = (needs.ROOT / "packaging/kubernetes/values.yaml").read_text()
    paths = set(re.findall(r"/(?:usr|etc|var)/[\w/.]+", values))
    assert len(paths) == 4 and all((packaged.root / path).exists() for path in paths)


class Service:
    """The broker that `init` configures, and a repository whose apply waits until it is told."""

    def __init__(self, runner, backend):
        self.runner, self.root, self.backend = runner, runner.root, backend
        self.folder = "/home/runner/checkout"
        flags = "--repository acme/network --repository-id 812345671 --owner-id 4471"
        flags += f" --issuer {runner.github.url} --broker https://keys.example.com/ci"
        flags += f" --backend 'http address={backend.address('prod')}'"
        self.root.shell(f"{runner.prefix}/bin/runnergate init {flags}")
        self.root.write("/etc/runnergate-broker/github-token", "unused\n")
        rules = (self.root / "/etc/runnergate/rules").read_text()
        for name in ("runnergate", "runnergate-broker"):
            self.root.write(f"/etc/{name}/rules", re.sub(" +workflow +.*\n", "", rules))
        self.root.write("/opt/signs/cli.tfrc", "provider_installation {\n}\n")
        with (self.root / "/etc/runnergate-broker/broker").open("a") as settings:
            settings.write("expose /opt/signs\nenv TF_CLI_CONFIG_FILE=/opt/signs/cli.tfrc\n")
        runner.run("git", "init", "-q", self.folder)
        code = provisioner("until test -e /opt/signs/go; do sleep 0.1; done")
        self.root.write(f"{self.folder}/main.tf", backend.block() + code)
        runner.run("git", "add", "main.tf", cwd=self.folder)
        runner.run(*GIT, "commit", "-qm", "First", cwd=self.folder)
        sha = runner.run("git", "rev-parse", "HEAD", cwd=self.folder).strip()
        self.job = Job(environment="prod", sha=sha)

    def tofu(self, *arguments, **more):
        return self.runner.run("tofu", *arguments, job=self.job, cwd=self.folder, **more)

    def show(self, name):
        return self.root.run("systemctl", "show", "--value", "-p", name, BROKER_UNITS[0]).strip()

    def apply_during(self, disturb):
        self.tofu("init")
        self.tofu("plan", "-out=plan")
        with ThreadPoolExecutor() as pool:
            applying = pool.submit(self.tofu, "apply", "plan")
            try:
                processes.wait_for(lambda: self.backend.locked or applying.done())
                disturb()
                assert not applying.done(), applying.result()
            finally:
                self.root.write("/opt/signs/go", "")
            assert "1 added" in applying.result()
        assert self.backend.resources() == ["a"] and not self.backend.locked
        assert json.loads((self.root / BROKER_LOG).read_text().splitlines()[-1])["exit_code"] == 0


@pytest.fixture
def with_broker(packaged):
    install(packaged.root, "runnergate-broker", "systemd")
    return packaged


@contextlib.contextmanager
def serving(runner):
    with roots.booted(runner.root), Backend() as backend:
        configured = Service(runner, backend)
        try:
            runner.root.run("systemctl", "enable", "--now", "runnergate-broker")
            yield configured
        finally:
            print(runner.root.run("journalctl", "--no-pager"))


@pytest.fixture
def service(with_broker):
    with serving(with_broker) as configured:
        yield configured


def test_broker_is_off_until_it_is_configured(with_broker):
    root = with_broker.root
    assert root.run("systemctl", "is-enabled", *BROKER_UNITS, status=1) == "disabled\n" * 2
    assert root.run("systemd-analyze", "verify", "--man=no", *BROKER_UNITS) == ""
    with roots.booted(root):
        root.run("systemctl", "start", *BROKER_UNITS)
        assert root.run("systemctl", "is-active", *BROKER_UNITS, status=3) == "inactive\n" * 2


def test_runner_in_the_group_reads_nothing_of_the_broker(service):
    secret = "/etc/runnergate-broker/github-token"
    service.root.shell(f"chown root:runnergate {secret}; chmod 640 {secret}")
    service.tofu("init")
    service.root.run("cat", secret, user="runnergate")
    for path in (secret, BROKER_LOG, "/var/lib/runnergate/keys/current"):
        assert "Permission denied" in service.runner.run("cat", path, status=1)


def test_stopping_the_broker_waits_for_an_apply_and_the_socket_starts_it_again(service):
    def stop():
        service.root.run("systemctl", "stop", "--no-block", BROKER_UNITS[0])
        processes.wait_for(lambda: service.show("SubState") == "stop-sigterm")

    service.apply_during(stop)
    processes.wait_for(lambda: service.show("ActiveState") == "inactive")
    assert service.show("Result") == "success"
    assert "terraform_data.a" in service.tofu("state", "list")


def test_apply_outlives_a_killed_listener_which_is_started_again(service):
    def kill():
        listener = service.show("MainPID")
        service.root.shell(f"kill -KILL {listener}")
        processes.wait_for(lambda: service.show("MainPID") not in ("0", listener))

    service.apply_during(kill)
    assert "terraform_data.a" in service.tofu("state", "list")
    assert "cannot empty" not in service.root.run("journalctl", "--no-pager")


def test_brokers_chain_goes_on_after_rotation(service):
    root = service.root
    root.apt("install", "logrotate")
    for _ in range(2):
        service.tofu("init")
        root.run("logrotate", "--force", "/etc/logrotate.d/runnergate-broker")
    service.tofu("init")
    names = [BROKER_LOG + suffix for suffix in (".2.gz", ".1", "")]
    assert root.shell(f"echo {BROKER_LOG}*").split() == sorted([*names, f"{BROKER_LOG}.head"])
    numbers = [json.loads(line)["sequence"] for line in root.run("zcat", "-f", *names).splitlines()]
    assert len(numbers) >= 3 and numbers == list(range(1, len(numbers) + 1))


def test_upgrade_waits_for_an_apply_and_loses_no_call(service):
    def upgrade():
        begun.append(pool.submit(install, service.root, "runnergate-broker", "--reinstall"))
        processes.wait_for(lambda: service.show("SubState") == "stop-sigterm")
        begun.append(pool.submit(service.tofu, "state", "list"))

    begun, listener = [], service.show("MainPID")
    with ThreadPoolExecutor() as pool:
        service.apply_during(upgrade)
    _, listed = (future.result() for future in begun)
    assert "terraform_data.a" in listed and service.show("MainPID") not in ("0", listener)


def test_removal_stops_the_broker_and_purging_keeps_the_configuration(service):
    root = service.root
    service.tofu("init")
    root.apt("remove", "runnergate-broker")
    assert root.run("systemctl", "is-active", *BROKER_UNITS, status=3) == "inactive\n" * 2
    root.run("ls", BROKER_LOG, "/var/lib/runnergate/keys/current")
    root.apt("purge", "runnergate-broker")
    left = root.run("find", "/etc", "/usr", "/var/lib", "/var/log", "-name", "runnergate-broker*")
    page = "/usr/share/man/man8/runnergate-broker.8.gz"  # the main package's: runners need it too
    assert left.split() == ["/etc/runnergate-broker", page]
    assert not (root / "/var/lib/runnergate").exists()


def test_purging_the_broker_keeps_an_unsaved_state(with_broker):
    root, unsaved = with_broker.root, "/var/lib/runnergate/errored/one/errored.tfstate"
    root.write(unsaved, "{}")
    assert "holds an errored.tfstate" in root.apt("purge", "runnergate-broker")
    assert (root / unsaved).exists() and not (root / "/etc/runnergate-broker").exists()


def test_brokers_image_has_the_user_that_the_manifest_names():
    text = (needs.ROOT / "packaging/kubernetes/broker/Dockerfile").read_text()
    with roots.overlay(roots.bootstrapped()) as root:
        for deb in needs.ROOT.glob("build/deb/runnergate*.deb"):
            if not deb.name.startswith("runnergate-dev"):
                shutil.copy(deb, root / "/tmp")
        script = re.findall(r"^RUN (.*)", text.replace("\\\n", ""), re.M)[-1]
        root.shell(script.replace("/var/lib/apt/lists/*", ""), env=roots.PROXIES)  # they are shared
        user = re.search("^USER (.*)", text, re.M)[1]
        assert root.run("getent", "passwd", "runnergate").startswith(f"runnergate:x:{user}:")


@pytest.mark.parametrize("prefix, umask", [("/usr/local", "002"), ("/opt/gate", "077")])
def test_clone_and_meson_install(servers, prefix, umask):
    with roots.overlay(*roots.with_build_tools()) as root:
        roots.host("git", "clone", "--bare", f"file://{needs.ROOT}", root / "/srv/runnergate.git")
        script = f"""
            umask {umask}
            git clone file:///srv/runnergate.git /tmp/checkout
            cd /tmp/checkout
            meson setup build --prefix {prefix}
            meson install -C build
            rm -rf /tmp/checkout /srv/runnergate.git
        """
        root.shell(script)
        runner = Runner(root, prefix, *servers)
        runner.do_the_main_job()
        runner.build_the_example_plugin()
        root.apt("install", "bubblewrap", "systemd")
        script = f"""
            rm /etc/runnergate/*
            systemd-sysusers {prefix}/lib/sysusers.d/runnergate-broker.conf
            install -d -m 750 -g runnergate-broker /etc/runnergate-broker
            systemctl link {prefix}/lib/systemd/system/runnergate-broker.*
        """
        root.shell(script)
        assert (root / prefix / "share/runnergate/runnergate-broker.logrotate").exists()
        with serving(runner) as service:
            assert "successfully initialized" in service.tofu("init")


def test_demo_installs_what_it_needs():
    """The root has no conda, so the steps that need Terraform are skipped."""
    with roots.overlay(roots.bootstrapped()) as root:
        roots.host("git", "clone", f"file://{needs.ROOT}", root / "/srv/runnergate")
        said = root.run("packaging/demo", cwd="/srv/runnergate", env=roots.PROXIES)
        assert "runnergate: denied: start" in said and "Skipped for want of terraform" in said
