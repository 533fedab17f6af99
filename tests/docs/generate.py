"""Writes every file that is made from the source: make generated"""

import subprocess
import sys
from pathlib import Path

from tests.client import sync_stub
from tests.docs import test_api_reference, test_cli_reference

ASYNCAPI = Path(__file__).parents[2] / "docs" / "asyncapi.json"


def main():
    sync_stub.PATH.write_text(sync_stub.stub(), encoding="utf-8")
    for module in (test_api_reference, test_cli_reference):
        module.PAGE.write_text(module.page(), encoding="utf-8")
    ASYNCAPI.write_bytes(subprocess.check_output([sys.executable, "-m", "sembus_gateway.asyncapi"]))


if __name__ == "__main__":
    main()
