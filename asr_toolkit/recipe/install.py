"""Where this installation keeps its programs, recipes and shell utilities."""

import sysconfig
from pathlib import Path

_PACKAGE = Path(__file__).resolve().parents[1]
# A wheel carries egs/ and utils/ inside the package; a checkout has them beside it.
_ROOT = _PACKAGE if (_PACKAGE / "utils" / "stages.sh").is_file() else _PACKAGE.parent

EGS = _ROOT / "egs"
UTILS = _ROOT / "utils"
PROGRAMS = Path(sysconfig.get_path("scripts"))
