"""A real Ray cluster and S3 server on one machine, in network namespaces with no route out."""

import contextlib
import os
import secrets
import shlex
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

PACKAGE = Path(__file__).parents[2] / "cxr_ray"
HEAD = "198.51.100.1"  # a range kept for documentation
BUCKET = "s3://bucket"


def why_not():
    if os.geteuid() or not shutil.which("ip"):
        return "needs root and iproute2, to make network namespaces"
    if subprocess.run(["unshare", "--net", "--mount", "true"], capture_output=True).returncode:
        return "this root may not make namespaces"
    return None


def wait_until(condition, seconds=180):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.05)
    return value


def _ip(command):
    return subprocess.run(["ip", *command.split()], check=True, capture_output=True, text=True)


@dataclass
class Host:
    namespace: str
    address: str

    def pids(self):
        return [int(pid) for pid in _ip(f"netns pids {self.namespace}").stdout.split()]

    def kill(self, title=""):
        """Every process, or those whose command line starts with `title`."""
        killed = 0
        for pid in self.pids():
            with contextlib.suppress(ProcessLookupError, FileNotFoundError):
                if Path(f"/proc/{pid}/cmdline").read_bytes().startswith(title.encode()):
                    os.kill(pid, signal.SIGKILL)
                    killed += 1
        return killed


class Command:
    def __init__(self, arguments, log, **options):
        self.log = log
        with log.open("w") as file:
            self.process = subprocess.Popen(
                arguments,
                stdin=subprocess.DEVNULL,
                stdout=file,
                stderr=file,
                start_new_session=True,
                preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
                **options,
            )

    @property
    def output(self):
        return self.log.read_text(errors="replace")

    def until(self, condition):
        def met():
            assert self.process.poll() is None, self.output
            return condition()

        return wait_until(met)

    def finish(self, status=0, seconds=900):
        with contextlib.suppress(subprocess.TimeoutExpired):
            self.process.wait(seconds)
        assert self.process.returncode is not None, f"it hangs: {self.output}"
        assert status is None or self.process.returncode == status, self.output
        return self.output


class Hosts:
    """The head has no CPUs, and is where commands run. Every other node has one."""

    def __init__(self):
        self.home = Path(tempfile.mkdtemp(prefix="cxr", dir="/tmp"))  # short, for Ray's sockets
        # Without this file Ray asks cloud metadata addresses who hosts it.
        (self.home / "ray_bootstrap_config.yaml").write_text("{}\n")
        self.environment = {
            "PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}",
            "HOME": str(self.home),
            "PYTHONPATH": str(PACKAGE.parent),
            "PYTHONUNBUFFERED": "1",
            "RAY_AUTH_MODE": "token",
            "RAY_AUTH_TOKEN": secrets.token_hex(32),
            "RAY_USAGE_STATS_ENABLED": "0",
            "RAY_USAGE_STATS_REPORT_URL": "http://127.0.0.1:9/",
            "RAY_health_check_period_ms": "500",
            "RAY_health_check_initial_delay_ms": "1000",
            "AWS_ENDPOINT_URL": f"http://{HEAD}:8333",
            "AWS_ACCESS_KEY_ID": "tester",
            "AWS_SECRET_ACCESS_KEY": secrets.token_hex(16),
            "AWS_DEFAULT_REGION": "us-east-1",
            "AWS_EC2_METADATA_DISABLED": "true",
            "HF_HUB_OFFLINE": "1",
            "DVC_NO_ANALYTICS": "1",
        }
        self.hosts, self.nodes = [], []
        self.head = self._new_host()
        _ip(f"-n {self.head.namespace} link add lan type bridge")
        self._connect(self.head)

    def start_head(self):
        self._ray(
            self.head,
            ["--head", "--num-cpus=0", "--include-dashboard=false", f"--temp-dir={self.home}/ray"],
            RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER="0",
        )

    def start_s3(self):
        (self.home / "s3").mkdir()
        self.start(
            *("weed", "server", "-s3", f"-dir={self.home}/s3", f"-ip={HEAD}"),
            *("-master.telemetry=false", "-master.volumeSizeLimitMB=256", "-volume.max=64"),
        )
        wait_until(
            lambda: (
                "ready"
                in self.s3(
                    "s3.mkdirs('bucket', True); s3.pipe('bucket/up', b'1'); print('ready')", None
                )
            )
        )

    def s3(self, statement, status=0):
        script = f"import s3fs; s3 = s3fs.S3FileSystem(); {statement}"
        return self.start("python", "-c", script).finish(status)

    def add_node(self, hidden=(), options=(), core=None, **environment):
        """With `hidden` folders, it sees neither those nor its own copy of the package."""
        node = self._new_host()
        link = f"to{len(self.hosts)}"
        peer = f"peer name lan netns {node.namespace}"
        _ip(f"-n {self.head.namespace} link add {link} type veth {peer}")
        _ip(f"-n {self.head.namespace} link set {link} master lan up")
        self._connect(node)
        covered = [self.home / "ray", *hidden, *([PACKAGE] if hidden else [])]
        mounts = "".join(f"mount -t tmpfs none {shlex.quote(str(path))}; " for path in covered)
        pin = "" if core is None else f"taskset -c {core} "
        before = ["sh", "-ec", f'{mounts}exec {pin}"$@"', "-"]
        self._ray(node, [f"--address={HEAD}:6379", "--num-cpus=1", *options], before, **environment)
        self.nodes.append(node)
        return node

    def remove_node(self, node):
        self.nodes.remove(node)
        wait_until(lambda: not node.kill())

    def settle(self):
        """Waits until the head counts just the nodes that are left, and all of them idle."""
        script = (
            "import ray, time; ray.init()\n"
            "cpus = lambda: {kind().get('CPU', 0) for kind in "
            "(ray.cluster_resources, ray.available_resources)}\n"
            f"while cpus() != {{{len(self.nodes)}}}: time.sleep(0.2)"
        )
        self.start("python", "-c", script).finish(seconds=90)

    def start(self, *command, cwd=None, host=None, **changes):
        environment = self.environment | {"RAY_ADDRESS": f"{HEAD}:6379"} | changes
        arguments = ["ip", "netns", "exec", (host or self.head).namespace, *map(str, command)]
        log = self.home / f"{time.time_ns()}.log"
        return Command(arguments, log, cwd=cwd or self.home, env=environment)

    def bytes_through_head(self):
        files = (f"/sys/class/net/lan/statistics/{way}_bytes" for way in ("rx", "tx"))
        return sum(map(int, self.start("cat", *files).finish().split()))

    def close(self):
        for host in self.hosts:
            wait_until(lambda host=host: not host.kill())
            _ip(f"netns delete {host.namespace}")
        shutil.rmtree(self.home, ignore_errors=True)

    def _new_host(self):
        number = len(self.hosts) + 1
        host = Host(f"{self.home.name}-{number}", f"{HEAD[:-1]}{number}")
        _ip(f"netns add {host.namespace}")
        self.hosts.append(host)
        return host

    def _connect(self, host):
        for command in (
            f"address add {host.address}/24 dev lan",
            "link set lan up",
            "link set lo up",
        ):
            _ip(f"-n {host.namespace} {command}")
        assert "default" not in _ip(f"-n {host.namespace} route").stdout

    def _ray(self, host, options, before=(), **environment):
        common = [f"--node-ip-address={host.address}", "--object-store-memory=500000000"]
        command = [*before, "ray", "start", "--disable-usage-stats", *common, *options]
        self.start(*command, host=host, RAY_ADDRESS="", **environment).finish()
