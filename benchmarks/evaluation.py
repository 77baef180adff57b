"""Speed of evaluation, and memory of large predictions, with the bundled Relation Network."""

import contextlib
import io
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np

from benchmarks.contender import in_new_process, peak_memory
from fsl_jax.cli import runtime
from fsl_jax.cli.main import guarded, main
from fsl_jax.cli.parser import Parser
from fsl_jax.reports.text import markdown

EPISODES = 1000
TASKS = [(5, 5, 15, 4), (5, 5, 15, 1)]  # way, shot, queries, orientations


def evaluation_rates(
    model_name: str, way: int, shot: int, query: int, orientations: int
) -> list[float]:
    """Episodes a second when each image is embedded once, and when each episode is anew."""
    runtime.configure()
    from fsl_jax import load_model
    from fsl_jax.data.image_set import ImageSet
    from fsl_jax.episodes import EpisodeShape
    from fsl_jax.evaluation.draws import draw_episodes, turned
    from fsl_jax.evaluation.scoring import episode_scores

    model = load_model(model_name)
    noise = np.random.default_rng(0).integers(
        0, 256, (423 * 20, *model.preprocessing.shape), np.uint8
    )
    images = ImageSet(noise, tuple(map(str, range(423))), np.full(423, 20), orientations)

    def once(episodes: int) -> None:
        draws = draw_episodes(images, EpisodeShape(way, shot, query), EPISODES, 0)
        list(episode_scores(model, images, type(draws)(*(part[:episodes] for part in draws))))

    def anew(episodes: int) -> None:
        draws = draw_episodes(images, EpisodeShape(way, shot, query), EPISODES, 0)
        for indices, turns in zip(draws.indices[:episodes], draws.turns, strict=False):
            features = model.embed(
                turned(images, indices.ravel(), turns.ravel()), batch=indices.size
            )
            features = features.reshape(*indices.shape, *features.shape[1:])
            queries = features[:, shot:].reshape(-1, *features.shape[2:])
            model.score(features[:, :shot], queries, queries_a_call=len(queries))

    def rate(evaluate: Callable[[int], None]) -> float:
        evaluate(2)  # compiles
        started = time.perf_counter()
        evaluate(EPISODES)
        return EPISODES / (time.perf_counter() - started)

    return [rate(once), rate(anew)]


def predict(folder: Path, classes: int, queries: int, largest: int = 1) -> tuple[float, int]:
    """Seconds and peak bytes of `fsl-jax predict` on files. One class has `largest` examples."""
    from fsl_jax.data.builtin.glyphs import draw_character

    drawings = draw_character(0, 0)
    names = [f"support/{n}/a.png" for n in range(classes)] + [
        f"new/{n}.png" for n in range(queries)
    ]
    names += [f"support/0/{n}.png" for n in range(1, largest)]
    for number, name in enumerate(names):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        drawings[number % len(drawings)].save(folder / name)
    started = time.perf_counter()
    with contextlib.redirect_stdout(io.StringIO()):
        if main(
            ["predict", "--no-cache", "--support", str(folder / "support"), str(folder / "new")]
        ):
            raise RuntimeError("predict failed")
    return time.perf_counter() - started, peak_memory()


def run() -> None:
    parser = Parser("python -m benchmarks.evaluation", __doc__)
    parser.add_argument("--model", default="omniglot", help="the model to evaluate with")
    measure(parser.parse_args().model)


def measure(model: str) -> None:
    rows = [["1,000 episodes of 423 characters", "Embedding once, /s", "Anew, /s", "Ratio"]]
    for way, shot, query, orientations in TASKS:
        once, anew = in_new_process(evaluation_rates, model, way, shot, query, orientations)
        task = f"{way}-way {shot}-shot, {query} queries, {orientations} orientation(s)"
        rows.append([task, f"{once:.0f}", f"{anew:.0f}", f"{once / anew:.1f}"])
    print(markdown(rows), end="\n\n", flush=True)
    rows = [["`fsl-jax predict`", "Seconds", "Peak MB"]]
    for classes in (10, 1000):
        with tempfile.TemporaryDirectory() as folder:
            seconds, memory = in_new_process(predict, Path(folder), classes, 10_000)
        rows.append(
            [f"10,000 queries, {classes:,} classes", f"{seconds:.0f}", f"{memory / 1e6:.0f}"]
        )
    print(markdown(rows))


if __name__ == "__main__":
    raise SystemExit(guarded(run))
