import os
import shutil
from contextlib import ExitStack

import pytest
from support.cluster import Cluster
from support.pipeline import Pipeline


@pytest.fixture(scope="session")
def java():
    missing = [program for program in ("java", "mvn") if not shutil.which(program)]
    if missing:
        give_up = pytest.fail if os.environ.get("CI") else pytest.skip
        give_up(f"the tests on Apache Kafka need {' and '.join(missing)}")


@pytest.fixture(scope="session")
def cluster(request, tmp_path_factory):
    """One broker, or the cluster that TEST_BROKERS names."""
    if address := os.environ.get("TEST_BROKERS"):
        yield Cluster(address)
        return
    request.getfixturevalue("java")
    with Cluster.started(tmp_path_factory.mktemp("kafka")) as started:
        yield started


@pytest.fixture
def pipeline(cluster):
    """Makes pipelines, and ends their instances after the test."""
    with ExitStack() as stack:
        yield lambda *arguments, **keywords: stack.enter_context(
            Pipeline(cluster, *arguments, **keywords)
        )
