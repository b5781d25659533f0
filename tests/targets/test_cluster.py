import contextlib
import json
import os
import signal

import pytest

from clmin.hosts.options import SiteOptions
from clmin.replay.job import Job
from clmin.replay.outcome import Stop
from clmin.replay.pool import Pool
from tests.support import POCL, PROGRAMS, clmin, compile_c
from tests.targets.machines import local_cluster, read_until, start_clmin, wait_for

distributed = pytest.importorskip("distributed")
slow = pytest.mark.slow
UPLOADS = """
#include "setup.h"
static int data[1200000];
int main(void) {
    create_context();
    create_queue();
    for (int i = 0; i < 1200000; i++) data[i] = i;
    cl_mem buffer = clCreateBuffer(context, CL_MEM_COPY_HOST_PTR, sizeof data, data, NULL);
    return clEnqueueReadBuffer(queue, buffer, CL_TRUE, 0, sizeof data, data, 0, NULL, NULL);
}
"""


@contextlib.contextmanager
def cluster_with(*drivers):
    """A worker process for each .icd file."""
    with local_cluster(len(drivers)) as cluster, distributed.Client(cluster) as client:

        def set_driver(dask_worker):
            os.environ["OCL_ICD_VENDORS"] = str(drivers[dask_worker.name])

        client.run(set_driver)
        yield cluster, client


def shrunk(directory):
    return (directory / "repro" / "trace.jsonl").read_text()


@pytest.mark.parametrize(
    ("count", "is_one_killed"),
    [pytest.param(1, False, marks=slow), (2, False), pytest.param(2, True, marks=slow)],
)
def test_workers_give_the_local_result(pocl_crash, count, is_one_killed, tmp_path):
    with cluster_with(*[POCL] * count) as (cluster, client):
        options = ("-vv", "--no-explain", "--scheduler", cluster.scheduler_address)
        shrink = start_clmin("shrink", pocl_crash[1], *options, cwd=tmp_path, env={})
        if is_one_killed:
            workers = client.run(os.getpid)
            read_until(shrink, "replayed", times=2)
            os.kill(workers.popitem()[1], signal.SIGKILL)
        errors = shrink.communicate(timeout=300)[1]
    assert shrink.returncode == 0, errors
    assert shrunk(tmp_path) == shrunk(pocl_crash[3].parent)


@slow
def test_unlike_workers_are_left_out(driver, poison_trace, tmp_path):
    with cluster_with(POCL, driver("none").icd, driver("poison").icd) as (cluster, _):
        addresses = [cluster.workers[number].worker_address for number in range(3)]
        done = clmin("shrink", poison_trace, "--scheduler", cluster.scheduler_address, cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    assert f"{addresses[0]} is left out: its driver differs" in done.stderr
    assert f"{addresses[1]} is left out: the original does not fail" in done.stderr


@slow
def test_a_gpu_gets_one_worker_whose_run_can_be_cancelled():
    from clmin.hosts.cluster import open_cluster

    with (
        cluster_with(POCL, POCL) as (cluster, _),
        open_cluster(
            cluster.scheduler_address,
            SiteOptions(),
            may_fork=False,
            shares_devices=False,
            needs_sandbox=False,
        ) as hosts,
        contextlib.closing(Pool(hosts)) as pool,
    ):
        assert pool.workers.jobs == 1
        # If it were not stopped, the next job would wait for it.
        endless = pool.workers.submit(Job(command=("sleep", "3600")))
        wait_for(lambda: any(cluster.scheduler.workers[a].executing for a in cluster.scheduler.workers))
        endless.cancel()
        assert endless.result().stopped is Stop.CANCELLED
        assert pool.workers.submit(Job(command=("echo", "next"))).result().output == "next\n"


@slow
def test_blobs_reach_the_workers(driver, tmp_path):
    assert (
        clmin(
            "record", "--icd", driver("none").icd, compile_c(UPLOADS, tmp_path, "-I", PROGRAMS), cwd=tmp_path
        ).returncode
        == 0
    )
    assert len(list((tmp_path / "trace.jsonl.blobs").iterdir())) > 64
    with cluster_with(driver("none").icd, driver("none").icd) as (cluster, _):
        options = ("--verify", "--json", "--times", 6, "--scheduler", cluster.scheduler_address)
        done = clmin("replay", "trace.jsonl", *options, cwd=tmp_path)
    assert done.returncode == 0, done.stdout + done.stderr
    assert json.loads(done.stdout)["compared"] and not done.stderr
