import pytest
from cluster_fixtures import local, pbs, sge, site, slurm  # noqa: F401
from recipe_runs import Recipe, make_corpus


@pytest.fixture(scope="session")
def awkward_folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("recipes") / 'it\'s "a" $HOME é [1]'
    folder.mkdir()
    return folder


@pytest.fixture(scope="session")
def table(awkward_folder):
    return make_corpus(awkward_folder / "corpus")


@pytest.fixture(scope="session")
def original_prepared(awkward_folder, table):
    recipe = Recipe.for_corpus(awkward_folder / "prepared", table)
    recipe.run("--stop-stage", 2, env={"PATH": "/usr/bin:/bin", "LC_ALL": "C"})
    return recipe


@pytest.fixture(scope="session")
def original_finished(awkward_folder, original_prepared):
    recipe = original_prepared.copy(awkward_folder / "finished")
    recipe.output = recipe.run()
    return recipe


@pytest.fixture
def fresh(tmp_path, table):
    """A recipe that has run nothing."""
    return Recipe.for_corpus(tmp_path / "recipe", table)


@pytest.fixture
def with_own_corpus(tmp_path):
    """A recipe that has run nothing, whose corpus in ../corpus may be changed."""
    return Recipe.for_corpus(tmp_path / "recipe", make_corpus(tmp_path / "corpus"))


@pytest.fixture
def prepared(tmp_path, original_prepared):
    """A recipe that has run stages 0 to 2."""
    return original_prepared.copy(tmp_path / "recipe")


@pytest.fixture
def finished(tmp_path, original_finished):
    """A recipe that has run every stage."""
    return original_finished.copy(tmp_path / "recipe")
