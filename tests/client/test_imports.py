import subprocess
import sys


def test_a_client_loads_numpy_only_for_the_cortex():
    program = """
import sys, sembus
bus = sembus.Bus()
assert "numpy" not in sys.modules
assert bus.cortex is bus.cortex and "numpy" in sys.modules
"""
    subprocess.run([sys.executable, "-c", program], check=True)
