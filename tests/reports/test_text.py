import csv
import io

import numpy as np

from fsl_jax import Alarm
from fsl_jax.reports.text import table_or_csv, threshold_line

ROWS = [("path", "score"), ("a,\x1b.png", "0.5"), ("猫.png", "0.25")]


def test_a_table_lines_up_and_a_csv_reads_back_and_neither_holds_a_control_character():
    assert table_or_csv(ROWS, "table") == "path        score\na,\\x1b.png  0.5\n猫.png      0.25\n"
    read = [*csv.reader(io.StringIO(table_or_csv(ROWS, "csv")))]
    assert read == [["path", "score"], ["a,\\x1b.png", "0.5"], ["猫.png", "0.25"]]


def test_an_inspectors_line_gives_its_threshold_or_what_one_takes():
    assert "over 8.0000, which on average flags at most 10%" in threshold_line(
        Alarm(np.arange(9.0), 0.1)
    )
    fixed = threshold_line(Alarm(np.arange(9.0), bad=np.array([6.0, 9.0, 12.0]), fixed=7.5))
    assert (
        "up to about 20% of good images. It flags 2 of your 3" in fixed
        and "up to about 50% of" in fixed
    )
    assert "5% needs 19 good examples" in threshold_line(Alarm(np.arange(9.0)))
