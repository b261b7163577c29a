"""Settings of the latent-type model."""

from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, model_validator


class TypeSettings(BaseModel):
    """How types are found. The defaults are our extension; ``paper()`` gives the published model."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    n_types: Annotated[int, Field(ge=1)] | Literal["auto"] = Field(
        default=2,
        description="Number of types, or 'auto' to choose it from the data (the answer may be one).",
    )
    max_types: int = Field(default=8, ge=1, description="The most types that 'auto' considers.")
    seed: int = Field(default=0, ge=0, description="Seed of the networks and of the held-out steps.")
    n_starts: int = Field(
        default=2,
        ge=1,
        description="Fits from different seeds. The best is kept; their agreement is the stability.",
    )
    encoder: Literal["conv", "lstm", "mlp"] = Field(
        default="conv",
        description="Reads a trajectory: Conv1D, LSTM, or an MLP that sees one state at a time.",
    )
    see_actions: bool = Field(
        default=True, description="The encoder sees actions and rewards as well as states."
    )
    use_reward: bool = Field(
        default=True, description="The decoder predicts the reward too, where the log has one."
    )
    conditional: bool = Field(
        default=True, description="The decoder sees the state and action as well as the code."
    )
    noise: Literal["likelihood", "input", "none"] = Field(
        default="likelihood",
        description="The noise estimator gives the scale of a Student-t likelihood; or a draw that is fed to "
        "the decoder, with squared error as in the paper; or is left out.",
    )
    warm_start: bool = Field(
        default=True, description="Train unquantised first, and cluster to get the dictionary."
    )
    refine: bool = Field(default=True, description="Finish with EM on the decoder's likelihood.")
    column_mixture: bool = Field(
        default=True,
        description="After EM, also try types that differ in a few columns, and keep what predicts better.",
    )
    code_size: int = Field(default=8, ge=1, description="Length of a code.")
    hidden_size: int = Field(default=48, ge=1, description="Width of the hidden layers.")
    quantisation_weight: float = Field(
        default=1.0, ge=0, description="β: pulls a code towards its individuals."
    )
    commitment_weight: float = Field(
        default=0.25, ge=0, description="α: pulls an individual towards its code."
    )
    learning_rate: float = Field(default=0.01, gt=0, description="Adam's largest step size.")
    updates: int | None = Field(
        default=None, ge=1, description="Gradient steps of the main phase. By default they grow with the log."
    )
    device: Literal["auto", "cpu", "cuda"] = Field(
        default="auto", description="'auto' takes a GPU if there is one."
    )

    @model_validator(mode="after")
    def _parts_fit_together(self) -> Self:
        if self.refine and self.noise != "likelihood":
            raise ValueError("refine needs a likelihood: set noise to 'likelihood', or refine to false")
        if self.n_types == "auto" and not (self.refine and self.warm_start):
            raise ValueError("n_types 'auto' needs warm_start and refine: turn both on, or give a number")
        return self

    @classmethod
    def paper(cls, **changes: Any) -> Self:
        """The model of Sun et al. (2024): states only, a random dictionary, and the nearest code as type."""
        published = {
            "see_actions": False,
            "use_reward": False,
            "noise": "input",
            "warm_start": False,
            "refine": False,
        }
        return cls.model_validate(published | changes)
