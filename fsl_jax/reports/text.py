"""Results as lines for a terminal. A user's names stay text there."""

import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from fsl_jax.errors import counted
from fsl_jax.naming import data_name, task_name
from fsl_jax.system.spreadsheets import as_csv

if TYPE_CHECKING:
    from fsl_jax.jobs.alarm import Alarm

WORST_CLASSES = 5
PRETRAINED = "the encoder was pretrained on other data, which may hold these classes or images"
NO_VERDICT = (
    'there is no verdict, since this model cannot know what "the same" means for these images; '
    "give --support with a few classes of such images"
)


def printable(text: str) -> str:
    """Spell out control characters, which a terminal would obey, and undecodable bytes."""
    if text.isprintable():
        return text
    return "".join(
        ascii(letter)[1:-1] if unicodedata.category(letter) in ("Cc", "Cs") else letter
        for letter in text
    )


def chance(value: float | None, digits: int = 4) -> str:
    """Rounding never makes a certainty, and an unknown chance is left blank.

    >>> chance(0.99999), chance(0.5, 2)
    ('0.9999', '0.50')
    """
    return "" if value is None else f"{min(value, 1 - 10**-digits):.{digits}f}"


def table(rows: Sequence[Sequence[object]]) -> str:
    widths = [widest(column) for column in zip(*rows, strict=True)]
    return "\n".join(table_line(row, widths) for row in rows)


def table_line(row: Sequence[object], widths: Sequence[int]) -> str:
    cells = (printable(str(cell)) for cell in row)
    padded = (cell + " " * (room - _width(cell)) for cell, room in zip(cells, widths, strict=True))
    return "  ".join(padded).rstrip()


def widest(cells: Iterable[object]) -> int:
    return max(_width(printable(str(cell))) for cell in cells)


def table_or_csv(rows: Sequence[Sequence[str]], style: str) -> str:
    """Whole lines, as `--format` asks for them."""
    return as_csv(map(printable, row) for row in rows) if style == "csv" else table(rows) + "\n"


def markdown(rows: Sequence[Sequence[object]]) -> str:
    lines = [rows[0], ["---"] * len(rows[0]), *rows[1:]]
    return "\n".join("| " + " | ".join(map(str, line)) + " |" for line in lines)


def subject(result: Mapping[str, Any]) -> str:
    synthetic = " (synthetic)" if result["synthetic"] else ""
    network = "" if result["backbone"] == "conv4" else f" ({result['backbone']})"
    return f"{result['method']}{network} on {printable(data_name(result['data']))}{synthetic}"


def headline(result: Mapping[str, Any]) -> str:
    protocol = "inductive"
    if result["transductive"]:
        sharing = result["head"] == "model" and "support" not in result
        protocol = f"transductive: queries {'share statistics' if sharing else 'teach one another'}"
    if result["head"] != "model":
        protocol = f"head {result['head']}, {protocol}"
    accuracy = f"{result['accuracy']:.2%} ± {100 * result['ci95']:.2f}"
    if "support" in result:
        task = f"{result['queries']} queries of the support set's {result['way']} classes"
        return f"{subject(result)}: {accuracy} ({task}, {protocol})"
    classes = "unseen test classes"
    if result["pretrained"]:
        classes = "test classes, which the pretrained encoder may have seen"
    if result["split"] == "val":
        classes = "validation classes, which chose the checkpoint"
    return (
        f"{subject(result)}, {task_name(result)}: {accuracy} "
        f"({result['episodes']} episodes of {classes}, "
        f"seed {result['seed']}, {protocol})"
    )


def caveats(result: Mapping[str, Any]) -> str:
    lines = [f"95% interval for new images of these classes: ± {100 * result['ci95_images']:.2f}"]
    if result["left_out"]:
        lines.append(
            f"left out {counted(result['left_out'], 'query', 'queries')} equal to an example"
        )
    if "mean_confidence" in result:
        lines.append(
            f"mean confidence {result['mean_confidence']:.1%}, "
            f"calibration error {result['calibration_error']:.1%}"
        )
    if figures := result.get("retrieval"):
        lines.append(", ".join(f"{name} {value:.1%}" for name, value in figures.items()))
    if rejection := result.get("rejection"):
        line = f"rejected at the rate {rejection['rate']:g}: "
        line += f"{rejection['known_rejected']:.1%} of known images"
        if rejection["strangers"]:
            line += (
                f", and {rejection['strangers_rejected']:.1%} of {rejection['strangers']:,} "
                f"strangers (ROC AUC {rejection['roc_auc']:.3f})"
            )
        lines.append(line)
    return "\n".join(lines)


def rejection_line(rejection: Mapping[str, Any]) -> str:
    cut = "" if rejection["score"] is None else f" under a score of {chance(rejection['score'])}"
    line = (
        f"rejecting strangers{cut}, which on average loses at most "
        f"{100 * rejection['rate']:.3g}% of images like the examples"
    )
    if (admitted := rejection["strangers_admitted"]) is None:
        return line
    return f'{line}; {admitted:.0%} of your examples of "none of these" get through'


def threshold_line(alarm: "Alarm") -> str:
    """What an inspector flags, and the mistakes that it expects."""
    if (threshold := alarm.threshold) is None:
        what = "good examples that differ from one another"
        cause = alarm.cut.too_few("false_alarms", alarm.false_alarms, what)
        return f"note: there is no verdict, since {cause}"
    line = f"flagging an anomaly over {threshold:.4f}"
    bound = "at most" if alarm.fixed is None else "up to about"  # it was chosen on these very parts
    if (rate := alarm.expected_false_alarms) is not None:
        line += f", which on average flags {bound} {100 * rate:.3g}% of good images"
    if (rate := alarm.expected_misses) is None:
        if alarm.fixed is not None and len(alarm.held_out):
            line += f"; your good examples reach {alarm.held_out.max():.4f}"
        return line
    found = sum(alarm.bad > threshold)
    return (
        f"{line}. It flags {found} of your {counted(len(alarm.bad), 'bad part')}, so on average it "
        f"misses {bound} {100 * rate:.3g}% of defects like them"
    )


def inspection_report(result: Mapping[str, Any]) -> str:
    counts = f"{result['good']} good and {result['defective']} defective images"
    lines = [f"{counts}: ROC AUC {result['roc_auc']:.4f}"]
    if result["pixel_roc_auc"] is not None:
        lines[0] += f", and {result['pixel_roc_auc']:.4f} by pixel"
    rows = [["defect", "ROC AUC"], *([k, f"{v:.4f}"] for k, v in result["per_defect"].items())]
    if result["threshold"] is not None:
        good, defective = result["good_flagged"], result["defects_found"]
        lines.append(f"defects found: {defective:.1%}; false alarms: {good:.1%} of good images")
        found = ["found", *(f"{share:.1%}" for share in result["found_per_defect"].values())]
        rows = [[*row, cell] for row, cell in zip(rows, found, strict=True)]
    return "\n".join([*lines, "", table(rows)])


def default_head_line(figures: Mapping[str, Any]) -> str:
    accuracy = f"{figures['accuracy']:.2%} ± {100 * figures['ci95']:.2f}"
    return f"with the head {figures['head']}, which `predict` uses for this model: {accuracy}"


def equal_error_text(figures: Mapping[str, Any], digits: int = 2) -> str:
    rate, low, high = (f"{each:.{digits}%}" for each in (figures["eer"], *figures["eer_interval"]))
    return f"{rate} ({low} to {high})"


def verification_report(figures: Mapping[str, Any]) -> str:
    """A row for each kind of impostor, on pairs and then against several references."""

    def share(value: float | None) -> str:
        return "unknown" if value is None else f"{value:.2%}"

    header = ["verification", "impostors", "equal error (95% interval)"]
    header += [f"accepted at {100 * float(rate):g}% false" for rate in figures["tar_at_far"]]
    tasks, rows, lines = {"pairs": figures}, [header], []
    if several := figures.get("references"):
        tasks[f"{several['count']} references"] = several
    for task, found in tasks.items():
        kinds = found["impostors"]
        for kind, each in kinds.items():
            rows.append(
                [task, kind, equal_error_text(each), *map(share, each["tar_at_far"].values())]
            )
        if found["threshold"] is not None:
            false = " and ".join(f"{share(v['false_accepts'])} of {k}" for k, v in kinds.items())
            lines.append(
                f"{task}: the threshold {found['threshold']:.3f} accepts "
                f"{share(found['true_accepts'])} of genuine trials, and {false} impostors"
            )
    return "\n".join([table(rows), *lines])


def pairs_line(result: Mapping[str, Any]) -> str:
    line = f"{result['pairs']:,} pairs, {result['same']:,} of the same class: "
    line += f"ROC AUC {result['roc_auc']:.4f}"
    notes = [PRETRAINED] if result["pretrained"] else []
    if result["left_out"]:
        notes.append(f"{result['left_out']:,} more are left out")
    if result["threshold"] is None:
        return "\n".join([line, *notes, NO_VERDICT])
    line += f", accuracy {result['accuracy']:.2%} ± {100 * result['ci95']:.2f} "
    line += f"at the threshold {result['threshold']:.3f}, which was not chosen on them"
    return "\n".join([line, *notes])


def breakdown(result: Mapping[str, Any]) -> str:
    """Every class if there are few, else the worst. The JSON has them all."""
    ranked = sorted(result["per_class"].items(), key=lambda item: item[1])
    shown = ranked if len(ranked) <= 30 else ranked[:WORST_CLASSES]
    title = "class" if shown is ranked else f"worst of {len(ranked)} classes"
    parts = [table([(title, "accuracy"), *((name, f"{value:.1%}") for name, value in shown)])]
    if confused := result["most_confused"][:WORST_CLASSES]:
        parts.append(
            table([("class", "taken for", "times"), *([*row.values()] for row in confused)])
        )
    return "\n\n".join(parts)


def check_report(result: Mapping[str, Any]) -> str:
    def interval(row: Mapping[str, Any]) -> str:
        return "{:.0%} to {:.0%}".format(*row["interval"]) if row["interval"] else ""

    def share(row: Mapping[str, Any]) -> str:
        return "unknown" if row["accuracy"] is None else f"{row['accuracy']:.1%}"

    first = f"leave-one-out accuracy with {result['model']}: {share(result)}"
    if result["tested"]:
        first += f" on {result['tested']} examples (95% interval: {interval(result)})"
    parts = ["\n".join(map(printable, filter(None, [first, result["limit"]])))]
    suspects = [(s["path"], s["label"], s["suggested"]) for s in result["suspects"]]
    models = [(row["model"], share(row), interval(row)) for row in result["models"]]
    tables: list[tuple[Sequence[str], Sequence[Sequence[object]]]] = [
        (("class", "taken for", "times"), [[*row.values()] for row in result["confused"]]),
        (("probably mislabelled", "filed as", "looks like"), suspects),
        (
            ("duplicate", "filed as", "of", "filed as"),
            [[*d.values()] for d in result["duplicates"]],
        ),
        (("model", "accuracy", "95% interval"), models if len(models) > 1 else []),
    ]
    parts += [table([header, *rows]) for header, rows in tables if rows]
    if not (suspects or result["duplicates"]):
        parts.append(
            "no duplicates" + (", and nothing looks mislabelled" if result["tested"] else "")
        )
    return "\n\n".join(parts)


def _width(text: str) -> int:
    if text.isascii():
        return len(text)
    wide = sum(unicodedata.east_asian_width(letter) in "WF" for letter in text)
    return len(text) + wide - sum(bool(unicodedata.combining(letter)) for letter in text)
