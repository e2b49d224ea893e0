"""An assessment in the terminal."""

from ovtorch.cli.eval_report.wording import cautions, class_tables, reading_tables, scores_table, verdicts
from ovtorch.cli.output import plain, print_table
from ovtorch.train.evaluation.assessment import Assessment

_MOST_CLASSES = 20


def print_assessment(found: Assessment) -> None:
    """The scores come last, so that they stay on the screen."""
    for table in (*reading_tables(found), *class_tables(found, _MOST_CLASSES), scores_table(found)):
        print_table(*table)
    for sentence in (*verdicts(found), *cautions(found)):
        print(*map(plain, sentence.split("\n")), sep="\n")
