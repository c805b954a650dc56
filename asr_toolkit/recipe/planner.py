"""Runs the stale steps of a recipe. Each public method serves its namesake in utils/stages.sh."""

import logging
import os
from collections.abc import Iterable
from pathlib import Path

from asr_toolkit.errors import UserError, some_of
from asr_toolkit.recipe import checks, experiments
from asr_toolkit.recipe.data import Data
from asr_toolkit.recipe.decode_plan import DecodePlan
from asr_toolkit.recipe.experiments import Description
from asr_toolkit.recipe.flags import Flags
from asr_toolkit.recipe.locks import Locks
from asr_toolkit.recipe.plan import Plan
from asr_toolkit.recipe.results import error_rates, write_results
from asr_toolkit.recipe.runners import choose_runners, is_local
from asr_toolkit.recipe.sets import DATA
from asr_toolkit.recipe.settings import base_of
from asr_toolkit.recipe.shell import run_step, write_settings
from asr_toolkit.recipe.steps import Step
from asr_toolkit.training.settings import TrainingSetup
from asr_toolkit.training.stopping import require_not_past_end

logger = logging.getLogger(__name__)


class Planner:
    def __init__(self, flags: Flags, command: str, datadir: str, watch: str) -> None:
        self._flags, self._recipe = flags, flags.recipe
        self._runners = choose_runners(flags, os.environ)
        self._locks = Locks(None if flags.recipe.dry_run else DATA / ".lock")
        self._data = Data(flags, self._locks, datadir, watch)
        self._plan = Plan(flags, self._runners, self._data)
        self._decodes = DecodePlan(self._plan, command)
        self._planned: set[Path] = set()  # in a dry run, what would have been made by now
        self._lm_is_checked = False

    def configure(self) -> None:
        recipe, run = self._recipe, self._flags.training.run
        if recipe.stop_stage >= 4:
            experiments.require_free_tag(
                Description(recipe.train_set, recipe.tag, self._plan.settings)
            )
        if recipe.runs(4):
            checks.require_same_settings(self._flags)
        try:
            if recipe.stage > 0:
                self._data.require_prepared()
                self._require_earlier_stages()
        except UserError as error:
            if not recipe.dry_run:
                raise
            logger.warning(f"Warning: without --dry-run, this would stop: {error}")
        # A login node's GPUs say nothing of those that a queue will give.
        trains_here = self._flags.trains and is_local(self._runners.cuda_cmd) and not recipe.dry_run
        decodes_here = recipe.runs(5) and is_local(self._runners.decode_cmd) and not recipe.dry_run
        gpus = run.ngpu * (run.uses_gpus and trains_here)
        write_settings(recipe, self._runners)
        if gpus := max(gpus, self._flags.decoding.run.ngpu * decodes_here):
            run_step("check_gpus_step", gpus)
        if recipe.stage > 1:  # A perturbed set is built at whichever stage first needs it.
            self.perturb_sets()
            self.compute_features()
        if recipe.stage > 2:
            self.make_manifests()

    def download_corpus(self) -> None:
        self._data.download()

    def prepare_data(self) -> None:
        self._data.prepare()

    def perturb_sets(self) -> None:
        self._data.perturb(self._sets(1))

    def compute_features(self) -> None:
        for name in self._sets(1):
            self._plan.require_inputs(name)
        for step in map(self._plan.features, self._sets(1)):
            self._update([step])
            # Where Kaldi's and ESPnet's tools look for the set's features.
            link, index = step.target.parent / "feats.scp", Path(step.target.name, "feats.scp")
            if self._recipe.dry_run or link.resolve() == (link.parent / index).resolve():
                continue
            with self._locks.making(link):
                if link.is_symlink() or not link.exists():
                    link.unlink(missing_ok=True)
                    link.symlink_to(index)

    def compute_cmvn(self) -> None:
        self._update([self._plan.cmvn()])

    def make_dictionary(self) -> None:
        self._update([self._plan.units()])

    def make_manifests(self) -> None:
        if self._recipe.stop_stage >= 5:
            for name in self._recipe.recog_sets:
                self._plan.references(name)  # now, while they are what the manifests hold
        self._update(map(self._plan.manifest, self._sets(2)))

    def train_model(self) -> None:
        step, description = self._plan.training(), self._plan.description()
        if self._recipe.runs(5):
            checks.require_scorable(self._flags)
            checks.require_written(self._decodes.model(), self._flags)
        with self._locks.making(f"--tag {description.tag}"):
            experiments.require_free_tag(description)
            if not self._recipe.dry_run and not step.target.exists():
                step.write_files()  # which takes the tag
        self._train(step, self._flags.training, self._flags.to_train.snapshot)

    def train_language_model(self) -> None:
        if ngram := self._plan.ngram_model():
            self._update([ngram])
        if (lm := self._flags.lm) and (step := self._plan.language_model()):
            resume = lm.options.get("resume")
            self._train(step, lm.setup, Path(resume) if resume else None)
        elif not ngram:
            logger.info("No language model is configured, so there is nothing to do.")

    def decode_and_score(self) -> None:
        if self._decodes.tunes:
            self._after_training([self._decodes.tuning()])
        self._after_training(map(self._decodes.decoding, self._recipe.recog_sets))

    def pack_model(self) -> None:
        self._after_training([self._decodes.packing()])

    def show_results(self) -> None:
        self._after_training([self._decodes.report()])
        if not self._recipe.dry_run:
            experiment = self._plan.experiment()
            folders = [self._decodes.decoding(name).target for name in self._recipe.recog_sets]
            write_results(experiment, folders)
            print(f"{error_rates(folders)}\nResults: {experiment / 'RESULTS.md'}")
            print(f"Report: {experiment / 'report.html'}")
            print(f"Model: {experiment / 'model.asr'}", flush=True)

    def _sets(self, stage: int) -> list[str]:
        """All sets in a stage that runs. Before that, the perturbed sets that a later one reads."""
        recipe = self._recipe
        if recipe.stage <= stage:
            return self._data.sets
        return [name for name in self._sets_read() if base_of(name) != name]

    def _sets_read(self) -> list[str]:
        recipe = self._recipe
        if recipe.stage <= 2:
            return self._data.sets
        training = [recipe.train_set, recipe.train_dev] if recipe.runs(4) else []
        decoding = recipe.recog_sets if recipe.runs(5) else []
        if decoding and self._decodes.tunes:
            decoding.insert(0, recipe.train_dev)
        return list(dict.fromkeys(training + decoding))

    def _require_earlier_stages(self) -> None:
        plan, first, on_demand = self._plan, self._recipe.stage, self._sets(0)
        manifests = [plan.manifest(name) for name in self._sets_read() if first > 1]
        lm = plan.language_model() if self._recipe.runs(3) else None
        wanted = [*manifests, lm] if lm else manifests
        wanted += self._decodes.language_models() if self._recipe.runs(5) else []
        steps = [step for each in wanted for step in (*each.needs, each) if step.stage < first]
        for step in steps:
            self._locks.use(step.target)
        missing = [s for s in steps if s.data_set not in on_demand and not s.is_done()]
        if missing:
            step = min(missing, key=lambda step: step.stage)
            raise UserError(
                f"{step.target} is missing or out of date, for this data and these settings. "
                f"Run --stage {step.stage} first."
            )
        if first == 5:
            self._require_model()

    def _require_model(self) -> None:
        training, model = self._plan.training(), self._decodes.model()
        if not training.target.is_dir():
            others = experiments.others_of(self._plan.description())
            hint = "".join(f"\n{folder} has {change}." for folder, change in [*others.items()][:3])
            raise UserError(
                f"no model has been trained with these flags. Run --stage 4 first.{hint}"
            )
        if not self._recipe.recog_model:
            checks.require_trained_as_asked(training, model, self._flags)

    def _train(self, step: Step, setup: TrainingSetup, resume: Path | None) -> None:
        if not step.is_done():  # now, so that a refusal leaves the folder as it was
            require_not_past_end(step.target / "results", setup, resume)
        self._update([step], force=bool(resume))

    def _after_training(self, steps: Iterable[Step]) -> None:
        experiment, model = self._plan.experiment(), self._decodes.model()
        trained = [experiment, *(lm.target for lm in self._decodes.language_models())]
        for folder in trained[bool(self._recipe.recog_model) :]:
            self._locks.freeze(folder)  # The weights must not change between sets.
        if not (self._recipe.dry_run or model.is_file()):
            models = sorted(path.name for path in model.parent.glob("model.*"))
            raise UserError(f"there is no {model}. --recog-model takes one of: {some_of(models)}.")
        tuned = [self._decodes.tuning().target] if self._decodes.tunes else []
        self._update(steps, force=not self._planned.isdisjoint(trained + tuned))

    def _update(self, steps: Iterable[Step], force: bool = False) -> None:
        for step in steps:
            self._locks.use(step.target)
            is_forced = force or any(need.target in self._planned for need in step.needs)
            if not is_forced and step.is_done():
                logger.info(f"Up to date: {step.target}")
            elif self._recipe.dry_run:
                self._planned.add(step.target)
                self._run(step, step.job_count())
            else:
                with self._locks.making(step.target):
                    if is_forced or not step.is_done():  # Another run may have made it meanwhile.
                        self._make(step)

    def _make(self, step: Step) -> None:
        finished, jobs = len(step.finished_jobs()), step.begin()
        kept = f" ({finished} of its {jobs} jobs are done)" if finished else ""
        logger.info(f"Making {step.target}{kept}")
        if step.stage in (3, 4):
            experiments.keep_old_log(step.target / "train.log")
        self._run(step, jobs)
        if step.data_set:
            self._data.require_unchanged(step.data_set, step.tables)
        step.finish(jobs)
        step.remove_superseded(self._locks)

    def _run(self, step: Step, jobs: int) -> None:
        function, *arguments = step.call
        if function in ("train_step", "tune_step", "decode_step") and not self._lm_is_checked:
            self._lm_is_checked = True
            if files := self._decodes.lm_check():
                run_step("check_lm_step", *files)
        run_step(function, *([jobs] if step.parts else []), *arguments)
