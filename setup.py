"""Maps the recipes and shell utilities into the package, so that a wheel can run recipes."""

from setuptools import find_packages, setup

RECIPE_FILES = ["*.sh", "*.md", "conf/*", "local/*.py", "local/*.sh"]

setup(
    packages=[*find_packages(include=["asr_toolkit*"]), "asr_toolkit.egs", "asr_toolkit.utils"],
    package_dir={"asr_toolkit.egs": "egs", "asr_toolkit.utils": "utils"},
    package_data={
        "asr_toolkit": ["py.typed"],
        "asr_toolkit.egs": [f"*/asr1/{files}" for files in RECIPE_FILES] + ["demo/asr1/corpus/*"],
        "asr_toolkit.utils": ["*.sh", "*.pl"],
    },
    include_package_data=False,
)
