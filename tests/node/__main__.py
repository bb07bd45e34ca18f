"""python -m tests.node COMMAND...: run it on a kept node. With `stop`, end that node."""

import sys

from tests.image.building import locked
from tests.node import images, machine
from tests.node.node import Node

if sys.argv[1:] == ["stop"]:
    with locked("node"):
        machine.stop()
elif sys.argv[1:] and machine.first_process():
    node = Node(images.up_environment())
    with node.popen(*sys.argv[1:], stdin=None, stdout=None, stderr=None) as process:
        sys.exit(process.wait())
else:
    sys.exit(f"{__doc__}\nA test run with COREPY_KEEP_NODE=1 leaves a node running.")
