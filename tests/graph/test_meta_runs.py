import subprocess
import sys

import pytest

from tests.train.samples import DIGITS


@pytest.mark.slow
def test_a_small_network_loads_without_importing_the_compiler():
    code = f"import sys, ovtorch; ovtorch.load({str(DIGITS)!r}); sys.exit('torch._dynamo' in sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)
