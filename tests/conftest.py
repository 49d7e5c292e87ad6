import os
from contextlib import ExitStack

import pytest
from support.cluster import Cluster
from support.pipeline import Pipeline
from support.product import program
from support.servers import Certificates


@pytest.fixture(scope="session")
def java():
    program("java")
    program("mvn")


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


@pytest.fixture(scope="session")
def certificates(tmp_path_factory):
    return Certificates(tmp_path_factory.mktemp("certificates"))
