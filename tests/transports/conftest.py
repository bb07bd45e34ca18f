import pytest

from tests.support.encrypted import Encrypted

ZONE = "@ 60 SOA ns hostmaster 1 60 60 60 30\n@ 60 NS ns\n"
SHARED = """log
 control CONTROL
 file small.zone small.example
 file large.zone large.example
 transfer {
  to *
 }
 whoami"""


@pytest.fixture(scope="session")
def server(tmp_path_factory):
    """For the tests that leave it as it is."""
    folder = tmp_path_factory.mktemp("encrypted")
    (folder / "small.zone").write_text(ZONE)
    records = "".join(f"n{n} 60 TXT {'x' * 250}\n" for n in range(800))
    (folder / "large.zone").write_text(ZONE + records)
    process = Encrypted(folder, SHARED)
    yield process
    assert process.stop() == 0
    assert "Traceback" not in process.log


@pytest.fixture
def start(tmp_path):
    """`start(body)` is a server for one test."""
    started = []

    def start(*arguments, **how):
        started.append(Encrypted(tmp_path, *arguments, **how))
        return started[-1]

    yield start
    for process in started:
        process.stop()
        assert "Traceback" not in process.log
