"""Settings of the Persuasion for Good study."""

from pydantic import BaseModel, ConfigDict, Field


class PersuasionSettings(BaseModel):
    """How turns become states and strategies, and which policies are evaluated."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    max_dialogues: int | None = Field(
        default=None, ge=1, description="Read only the first so many dialogues. By default all."
    )
    text_model: str = Field(
        default="google-bert/bert-base-uncased",
        min_length=1,
        description="Embeds the turns: a name on the Hugging Face hub, or a folder with safetensors weights.",
    )
    embedding_cache: str | None = Field(
        default="results/.embeddings",
        description="Keeps embedded batches, so that an interrupted job resumes. `null` keeps none.",
    )
    n_components: int = Field(
        default=8, ge=1, le=32, description="Principal components of a turn that form a state or an action."
    )
    n_summary_components: int = Field(
        default=32, ge=1, description="Components behind the strategies, and in both text baselines."
    )
    n_shuffles: int = Field(default=499, ge=19, description="Shuffles of the users' labels, for the null.")
    donation_cap: float = Field(
        default=2.0,
        gt=0,
        description="Dollars. A larger donation counts as this, and the report counts them.",
    )
    n_strategies: int = Field(default=5, ge=2, le=20, description="Clusters of the persuaders' turns.")
    warm_up: int = Field(
        default=4, ge=2, description="Exchanges that go as usual, and show the type, before a policy starts."
    )
    n_decisions: int = Field(default=6, ge=1, description="Turns that the policy steers after the warm-up.")
    follow_odds: float = Field(
        default=3.0, gt=1, description="The policy multiplies the usual odds of its chosen strategy by this."
    )
