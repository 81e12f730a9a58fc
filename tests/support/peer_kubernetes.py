"""The kubernetes backend's peers.

`api_server` is etcd and the API server alone, where a pod is admitted and never runs. `cluster` is the whole one that
tests/vm/cluster has started and named in $BOX_TEST_CLUSTER. Each test on it has a namespace, `box.namespace`.
"""

import contextlib
import os

import pytest

import kube
import peers


@pytest.fixture(scope="session")
def api_server():
    try:
        instance = kube.ControlPlane()
    except peers.Unavailable as cause:
        pytest.skip(str(cause))
    with contextlib.closing(instance):
        yield instance


@pytest.fixture(scope="session")
def cluster():
    if "BOX_TEST_CLUSTER" not in os.environ:
        pytest.skip("this needs the cluster that `make conformance BACKENDS=kubernetes` starts")
    return kube.Cluster(os.environ["BOX_TEST_CLUSTER"])


@pytest.fixture
def kubernetes_peer(cluster):
    with contextlib.closing(kube.Namespace(cluster)) as namespace:

        def point_at_peer(box):
            namespace.point(box)
            box.distant_processes = namespace.processes

        yield point_at_peer
