"""The discrete choices that define the mixture. It holds no fitted number, so it may pass to every fold."""

from dataclasses import dataclass, fields

from unseen.evaluation.features.selection import LogFeatures


@dataclass(frozen=True)
class ModelStructure(LogFeatures):
    n_types: int = 1
    varying: tuple[int, ...] | None = None
    """The design's features whose slopes differ by class; None for all."""
    tails: tuple[float | None, ...] = (None, None)
    """Per view, Student's degrees of freedom, or None for normal noise."""
    class_variance: bool = False
    state_errors: bool = False

    @classmethod
    def simplest(cls, features: LogFeatures) -> "ModelStructure":
        """One type, normal noise of one variance, and one error matrix."""
        return cls(**{field.name: getattr(features, field.name) for field in fields(LogFeatures)})

    @property
    def n_targets(self) -> int:
        return sum(len(view.continuous) + max(len(view.cells) - 1, 0) for view in self.views)

    def n_parameters(self, n_actions: int) -> int:
        size, types = self.state.size, self.n_types
        slopes = size + (types * n_actions - 1) * (size if self.varying is None else len(self.varying))
        return self.n_targets * slopes + types * (n_actions - 1) * size + (types - 1) * self.state.n_linear
