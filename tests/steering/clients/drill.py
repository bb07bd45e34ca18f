"""Under `corepy run`: put a client of app.test through an outage, a failover and a delay."""

import json
import subprocess
import sys
import time

from corepy.testing import ControlClient

dns = ControlClient()


def attempt():
    began = time.monotonic()
    done = subprocess.run(sys.argv[1:], capture_output=True, text=True)
    outcome = "failed" if done.returncode else done.stdout.strip()
    return outcome, time.monotonic() - began


seen = {}
with dns.add_record("app.test A 127.0.0.2"):
    seen["before"] = attempt()[0]
    with dns.fault("app.*", rcode="SERVFAIL"):
        seen["outage"] = attempt()[0]
with dns.add_record("app.test A 127.0.0.3"), dns.fault("app.*", delay=0.5):
    seen["failover"], seconds = attempt()
seen["delayed"] = seconds >= 0.5 and dns.queries("app.test")[-1].duration >= 0.49
print(json.dumps(seen))
