import gc
import os
import signal
import subprocess
import sys

import pytest

from unbraid.cli.cache import cache as cache_command
from unbraid.data.cache import pack, store
from unbraid.errors import UnbraidError

posix = pytest.mark.skipif(os.name != "posix", reason="needs POSIX signals and limits")

# A user's script, with no main guard. It waits for a line of input
# before decoding the last file, and again once the data is open.
JOB = """
import sys
from unbraid.data.cache import pack
from unbraid.data.dataset import open_dataset
from unbraid.data.framing import Framing

def read_views(name, *rest, real=pack.read_views):
    if name == "last.png":
        print("packing", flush=True)
        input()
    return real(name, *rest)

pack.read_views = read_views
{setup}
data = open_dataset(sys.argv[1], Framing(size=8))
print(data.fingerprint, flush=True)
input()
"""


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("UNBRAID_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache/packs"


@pytest.fixture
def data(make):
    return make(*(f"{number}.png" for number in range(100)), "last.png")


@pytest.fixture
def start(data):
    jobs = []

    def job(setup=""):
        command = [sys.executable, "-c", JOB.format(setup=setup), str(data)]
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        jobs.append(subprocess.Popen(command, text=True, bufsize=1, **pipes))
        return jobs[-1]

    yield job
    for started in jobs:
        started.kill()
        started.wait()


def test_the_next_run_decodes_nothing(data, load, monkeypatch):
    first = load(data)
    monkeypatch.setattr(pack, "read_views", None)
    assert load(data).train.pixels(range(101)).equal(first.train.pixels(range(101)))


@pytest.mark.parametrize("position", [0, 5000, -40, -12, -1, None])
def test_a_damaged_pack_is_made_again(data, load, folder, position):
    expected = load(data).train.pixels(range(101))
    (path,) = folder.glob("*.pack")
    whole = path.read_bytes()
    damaged = bytearray(whole[:7] if position is None else whole)
    damaged[position or 0] ^= 1
    path.write_bytes(damaged)
    assert load(data).train.pixels(range(101)).equal(expected)
    assert path.read_bytes() == whole


def test_the_least_recently_used_pack_goes_first(make, load, folder, monkeypatch):
    packs = []
    for age, name in enumerate("abc"):
        load(make("1.png", root=name))
        packs += set(folder.glob("*.pack")) - set(packs)
        os.utime(packs[-1], (age, age))
    load(make(root="a"))
    gc.collect()
    monkeypatch.setenv("UNBRAID_CACHE_GB", str(3.5 * packs[0].stat().st_size / 1e9))
    load(make("1.png", root="d"))
    assert [path.exists() for path in packs] == [True, False, True]
    monkeypatch.setenv("UNBRAID_CACHE_GB", "lots")
    with pytest.raises(UnbraidError, match="UNBRAID_CACHE_GB"):
        load(make(root="d"))


def test_clearing_spares_other_files_and_packs_in_use(data, load, folder, capsys):
    images = load(data).train.subset([0])
    theirs = [folder / "notes.pack", folder.parent / "photo.png"]
    for path in theirs:
        path.write_text("not ours")
    gc.collect()
    cache_command(clear=True)
    assert "1 (1 in use)" in capsys.readouterr().out
    del images
    gc.collect()
    cache_command(clear=True)
    assert "0 (0 in use)" in capsys.readouterr().out
    assert [path.read_text() for path in theirs] == ["not ours"] * 2
    assert list(folder.glob("*.pack")) == theirs[:1]


def test_jobs_share_one_packing_which_outlives_a_clear(start, folder):
    first = start()
    assert first.stdout.readline() == "packing\n"
    second = start()
    assert "Another job is packing" in second.stderr.readline()
    assert store.shrink_to(0) == 0
    first.stdin.write("\n")
    assert first.stdout.readline() == second.stdout.readline() != "packing\n"
    first.communicate("\n")
    assert store.shrink_to(0) == 0
    second.kill()
    second.wait()
    assert store.shrink_to(0) > 101 * 8 * 8 * 3
    assert not list(folder.glob("[!.]*"))


@posix
def test_a_job_killed_while_packing_leaves_nothing_trusted(start, data, load, folder):
    job = start()
    assert job.stdout.readline() == "packing\n"
    job.send_signal(signal.SIGKILL)
    job.communicate(timeout=10)  # Would wait for any worker that still held the pipes.
    assert list(folder.glob("*.partial")) and not list(folder.glob("*.pack"))
    assert len(load(data).train) == 101
    assert not list(folder.glob("*.partial"))


@posix
def test_a_disk_that_takes_no_more_gives_a_message(start, folder):
    job = start("import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (4096, 4096))")
    _, errors = job.communicate("\n\n")
    assert job.returncode == 1
    assert "UnbraidError: Cannot write the image cache" in errors
    assert not [*folder.glob("*.partial"), *folder.glob("*.pack")]
