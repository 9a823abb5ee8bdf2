"""Reading what ``gar review --import`` is given: a scout's file or a table."""

from pathlib import Path

from gar.review.importing import Labelled
from gar.review.match import Teams
from gar.timeline.results import Prediction
from gar.volleyball.match.dvw_reading import is_dvw
from gar.volleyball.match.scout_importing import read_scouted
from gar.volleyball.match.table_importing import read_table


def read_labelled(path: Path, prediction: Prediction, teams: Teams) -> Labelled:
    """Return all that a ``.dvw`` file or a table says of the video of ``prediction``.

    Arguments:
        path: The file. What was assumed in reading it is said in notices.
        prediction: The model's result, which gives the labels, the view and the video's length.
        teams: What is known of the teams so far. It holds where a ``.dvw`` file does not tell.

    Raises:
        GarError: for a label that the model lacks, or a time outside the video.

    Example:
        >>> from gar.volleyball.match.examples import example_prediction
        >>> path = getfixture("tmp_path") / "labels.csv"
        >>> _ = path.write_text("time,label\\n1,left_serve\\n2.5,right_pass\\n")
        >>> labelled = read_labelled(path, example_prediction(rallies=1), Teams())
        >>> labelled.events, labelled.rallies[0].end
        ([(2.5, 'right_pass')], 4.0)
    """
    if is_dvw(path):
        return read_scouted(path, prediction, teams)
    return read_table(path, prediction)
