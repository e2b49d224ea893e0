import subprocess
import sys

import pytest

from tests.train.samples import DIGITS


@pytest.mark.slow
@pytest.mark.parametrize("path", [DIGITS, DIGITS.with_name("text_encoder.xml")])
def test_a_small_network_loads_without_importing_the_compiler(path):
    code = f"import sys, ovtorch; ovtorch.load({str(path)!r}); sys.exit('sympy' in sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)
