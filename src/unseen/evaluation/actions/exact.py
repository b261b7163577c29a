"""The record, taken as true. It knows no types."""

import numpy as np

from unseen.evaluation.actions.classes import SubjectTypes
from unseen.evaluation.actions.protocol import ActionModel, FoldInputs
from unseen.evaluation.actions.record import RecordEvidence, RecordReader


class ExactRecord(ActionModel):
    def fit(self, fold: FoldInputs) -> RecordEvidence:
        logs = fold.split.logs
        return RecordReader(np.eye(logs.train.n_actions)).fit(fold, SubjectTypes.single(logs))
