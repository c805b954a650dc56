from types import SimpleNamespace

from asr_toolkit.training import reporter


def test_every_loss_in_the_log_is_plotted(tmp_path, monkeypatch):
    figures = {"main/loss": 2.0, "validation/main/loss_mine": 1.0, "main/acc": 0.5}
    progress = SimpleNamespace(iteration=0, log=[{"epoch": 1, "iteration": 4, "lr": 1, **figures}])
    run = SimpleNamespace(epochs=1, tensorboard_dir=None)
    job = SimpleNamespace(outdir=tmp_path, setup=SimpleNamespace(run=run), updates_per_epoch=4)
    drawn, draw = [], reporter.draw

    def spy(lines, *arguments, **options):
        drawn.append({key: points.tolist() for key, points in lines.items()})
        return draw(lines, *arguments, **options)

    monkeypatch.setattr(reporter, "draw", spy)
    shown = reporter.Reporter(job, ["loss"], progress)
    shown.plot({})
    shown.close()
    assert drawn[0] == {"main/loss": [[1, 2]], "validation/main/loss_mine": [[1, 1]]}
    assert sorted(path.name for path in tmp_path.glob("*.png")) == ["acc.png", "loss.png"]
