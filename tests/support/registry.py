"""Apicurio Registry through its Confluent API, and a gateway that adds what it lacks."""

import subprocess
import tarfile
import tempfile
import uuid
from contextlib import contextmanager, suppress
from pathlib import Path

import requests

from .cluster import free_ports
from .product import ROOT, wait_for

# Later versions are published only as container images.
VERSION = "2.5.11.Final"
FOLDER = ROOT / "target" / f"apicurio-{VERSION}"
HTTP = requests.Session()
HTTP.trust_env = False


def get_jars():
    with tempfile.TemporaryDirectory(dir=FOLDER.parent) as scratch:
        artifact = f"-Dartifact=io.apicurio:apicurio-registry-app:{VERSION}:tar.gz:all"
        copy = ["mvn", "--batch-mode", "--quiet", "dependency:copy", artifact]
        subprocess.run(
            [*copy, f"-DoutputDirectory={scratch}"], cwd=ROOT / "tests/broker", check=True
        )
        with tarfile.open(next(Path(scratch).glob("*.tar.gz"))) as archive:
            archive.extractall(Path(scratch, "jars"))
        Path(scratch, "jars").rename(FOLDER)


@contextmanager
def apicurio():
    """Yields the URL of its Confluent API."""
    if not FOLDER.exists():
        get_jars()
    port = free_ports(1)
    url = f"http://127.0.0.1:{port}/apis/ccompat/v7"
    settings = ["-Dquarkus.http.host=127.0.0.1", f"-Dquarkus.http.port={port}"]
    java = ["java", "-Xmx512m", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1", *settings]
    jar = next(FOLDER.glob("*runner.jar"))

    def is_up():
        assert process.poll() is None, "Apicurio has exited"
        with suppress(requests.ConnectionError):
            return HTTP.get(f"{url}/subjects").ok

    with subprocess.Popen([*java, "-jar", jar], stdout=subprocess.DEVNULL, cwd=FOLDER) as process:
        try:
            wait_for(is_up, "Apicurio")
            yield url
        finally:
            process.kill()


class Gateway:
    """Adds credentials, outages and the GUIDs of Confluent Platform 8. For `http_server`."""

    def __init__(self, upstream, authorization=None):
        self.upstream, self.authorization = upstream, authorization
        self.requests = []
        self.outage = None

    def __call__(self, request, body):
        self.requests.append(request.path)
        if self.outage:
            return self.outage()
        if self.authorization and request.headers["Authorization"] != self.authorization:
            return 401, {"error_code": 401, "message": request.headers["Authorization"]}
        path, _, guid = request.path.partition("?")[0].partition("/schemas/guids/")
        answer = HTTP.request(
            request.command,
            self.upstream + (f"/schemas/ids/{uuid.UUID(guid).int}" if guid else path),
            data=body,
            headers={"Content-Type": "application/json"},
        )
        content = answer.json()
        if isinstance(content, dict) and "id" in content:
            content["guid"] = str(uuid.UUID(int=content["id"]))
        return answer.status_code, content
