"""An assessment as one self-contained HTML page."""

import base64
import io
import os

from PIL import Image

from ovtorch.cli.eval_report import charts, wording
from ovtorch.cli.scores import metric_name, shown
from ovtorch.tasks.charts import Confusion, Plot
from ovtorch.train.evaluation.assessment import Assessment
from ovtorch.verify.page import page_template

_MOST_CLASSES = 1000
_MOST_LOSSLESS_PIXELS = 128 * 128
_COLORS = ("#2f6fdd", "#d9730d", "#1a9f57", "#cf222e", "#8957e5", "#8c6d46", "#d6409f", "#7d8590", "#a5a000", "#0fa3b1")


def render(found: Assessment) -> str:
    evaluation, sections = found.ours.evaluation, []
    assert evaluation is not None
    for task, records, worst in zip(evaluation.tasks, evaluation.records, found.worst, strict=True):
        drawn = task.charts(records)
        sections.append(
            {
                "task": task,
                "of": wording.of_output(task, evaluation.tasks),
                "matrices": [charts.matrix_of(chart) for chart in drawn if isinstance(chart, Confusion)],
                "drawings": [each for chart in drawn if isinstance(chart, Plot) and (each := charts.drawing_of(chart))],
                "worst": worst,
            }
        )
    folder = os.path.join(found.job.data if found.job.data.is_dir() else found.job.data.parent, "")  # noqa: PTH118
    template = page_template("cli/eval_report/page.html", data_uri=_data_uri, metric_name=metric_name)
    return template.render(
        name=wording.file_names(found)[0],
        data=found.job.data,
        folder=folder,
        verdicts=list(wording.verdicts(found)),
        cautions=list(wording.cautions(found)),
        scores=wording.scores_table(found),
        by_class=list(wording.class_tables(found, _MOST_CLASSES)),
        reading=list(wording.reading_tables(found)),
        sections=sections,
        shown=shown,
        colors=_COLORS,
        width=charts.WIDTH,
        height=charts.HEIGHT,
    )


def _data_uri(picture: Image.Image) -> str:
    kind = "png" if picture.width * picture.height <= _MOST_LOSSLESS_PIXELS else "jpeg"
    picture.save(buffer := io.BytesIO(), kind, quality=88)
    return f"data:image/{kind};base64,{base64.b64encode(buffer.getvalue()).decode()}"
