"""Maps the recipes and shell utilities into the package, so that a wheel can run recipes."""

import shutil

from setuptools import find_packages, setup
from setuptools.command.build_py import build_py

# Named one by one, since a recipe that has been run also holds data/, dump/, exp/ and downloads/.
RECIPE_FILES = ["*.sh", "*.md", "conf/*", "local/*.py", "local/*.sh"]


class BuildKeepingModes(build_py):
    """Setuptools takes utils/*.py for modules, and would make them not executable."""

    def build_module(self, module: str, module_file: str, package: str) -> tuple[str, bool]:
        target, copied = super().build_module(module, module_file, package)
        shutil.copymode(module_file, target)
        return target, copied


setup(
    packages=[*find_packages(include=["asr_toolkit*"]), "asr_toolkit.egs", "asr_toolkit.utils"],
    package_dir={"asr_toolkit.egs": "egs", "asr_toolkit.utils": "utils"},
    package_data={
        "asr_toolkit": ["py.typed", "first_defaults.json"],
        "asr_toolkit.recipe.report": ["templates/*"],
        "asr_toolkit.egs": [f"*/asr1/{files}" for files in RECIPE_FILES] + ["demo/asr1/corpus/*"],
        "asr_toolkit.utils": ["*.sh", "*.pl"],
    },
    include_package_data=False,
    cmdclass={"build_py": BuildKeepingModes},
)
