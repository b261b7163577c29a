"""How a simulated patient's body behaves. The numbers are invented, and are no clinical knowledge.

With x the charted values, A the bolus and l the patient's type, a step of four hours is

    x′ = round(mean + F·(x − mean) + (A − ½)·response[l] + noise).

The rounded values are the state itself, so the chart holds all that the future depends on, except l.
Death and discharge depend on the expected x′, so the noise of those who stay is still Gaussian.
"""

from dataclasses import dataclass

import numpy as np

from unseen.arrays import Flags, Floats, Ints

STEP_HOURS = 4
ADULT_AGES = (25, 88)


@dataclass(frozen=True)
class Variable:
    """One charted value, in the units of the extracted state."""

    mean: float
    persistence: float
    noise: float
    limits: tuple[float, float]
    unit: float  # charted to the nearest multiple of this
    shock: float = 0.0  # correlation of its noise with a shock to the whole circulation
    severity: float = 0.0  # log odds of death per unit
    perfusion: float = 0.0  # change by a bolus that restores perfusion
    overload: float = 0.0  # change by a bolus that overloads


VARIABLES = {
    "heart_rate": Variable(96, 0.6, 6, (40, 180), 1, 0.3, 0.005, perfusion=-6, overload=1),
    "systolic_bp": Variable(108, 0.6, 8, (60, 190), 1, -0.6, perfusion=8),
    "mean_bp": Variable(71, 0.6, 5, (35, 125), 1, -0.6, -0.04, perfusion=6),
    "respiratory_rate": Variable(21, 0.6, 2, (8, 45), 1, 0.2, overload=2),
    "temperature": Variable(37.8, 0.7, 0.35, (34, 42), 0.1, 0.1),
    "spo2": Variable(95.5, 0.5, 1.2, (80, 100), 1, overload=-0.8),
    "gcs": Variable(13.8, 0.6, 0.7, (3, 15), 1, -0.2, -0.15, perfusion=0.5),
    "pf_ratio": Variable(390, 0.6, 30, (100, 600), 5, severity=-0.004, overload=-30),
    "lactate": Variable(2.7, 0.55, 0.35, (0.3, 15), 0.1, 0.3, 0.5, perfusion=-0.35),
    "creatinine": Variable(1.4, 0.65, 0.18, (0.3, 8), 0.1, severity=0.4, perfusion=-0.15),
    "bilirubin": Variable(0.9, 0.75, 0.15, (0.1, 10), 0.1, severity=0.3),
    "platelets": Variable(180, 0.8, 18, (10, 500), 1, severity=-0.004),
    "wbc": Variable(14, 0.8, 1.5, (1, 50), 0.1),
    # Six windows at the lower limit still make 540 ml a day, so urine never adds a point to SOFA.
    "urine": Variable(290, 0.5, 45, (90, 900), 5, -0.2, perfusion=45),
}
NAMES = tuple(VARIABLES)
# (changed, by): a low pressure starves the tissues and the kidneys.
COUPLINGS = {("lactate", "mean_bp"): -0.008, ("creatinine", "mean_bp"): -0.003, ("urine", "mean_bp"): 1.0}


@dataclass(frozen=True)
class PatientType:
    """A hidden type: how common it is, and what a bolus does to it."""

    name: str
    weight: float
    perfusion: float
    overload: float


TYPES = (
    PatientType("responder", 0.6, perfusion=1.0, overload=0.0),
    PatientType("non-responder", 0.4, perfusion=-0.5, overload=1.0),
    PatientType("responder with leaky lungs", 0.35, perfusion=1.0, overload=2.0),
    PatientType("unaffected", 0.3, perfusion=0.0, overload=0.0),
    PatientType("strong responder", 0.25, perfusion=1.8, overload=0.0),
)


def _column(field: str) -> Floats:
    return np.array([getattr(variable, field) for variable in VARIABLES.values()], dtype=float)


def _carry_over() -> Floats:
    matrix = np.diag(_column("persistence"))
    for (changed, by), slope in COUPLINGS.items():
        matrix[NAMES.index(changed), NAMES.index(by)] = slope
    return matrix


_MEAN, _NOISE, _SHOCK, _SEVERITY, _UNIT = map(_column, ("mean", "noise", "shock", "severity", "unit"))
_LOW, _HIGH = _column("limits").T
_CARRY_OVER = _carry_over()
_RESPONSE = np.array([t.perfusion * _column("perfusion") + t.overload * _column("overload") for t in TYPES])


def type_shares(n_types: int) -> Floats:
    """Shares among those who arrive, before the SOFA criterion selects some."""
    weights = np.array([kind.weight for kind in TYPES[:n_types]])
    return np.asarray(weights / weights.sum())


def organ_scores(values: Floats) -> dict[str, Ints]:
    """SOFA's six parts, for a patient with no ventilator and no vasopressor."""
    x = dict(zip(NAMES, values.T, strict=True))
    return {
        "respiration": np.digitize(x["pf_ratio"], (400, 300)),
        "coagulation": np.digitize(x["platelets"], (150, 100, 50, 20)),
        "liver": np.digitize(x["bilirubin"], (1.2, 2.0, 6.0, 12.0)),
        "cardiovascular": (x["mean_bp"] < 70).astype(np.int64),
        "cns": np.digitize(x["gcs"], (15, 13, 10, 6)),
        "renal": np.digitize(x["creatinine"], (1.2, 2.0, 3.5, 5.0)),
    }


def sofa(values: Floats) -> Ints:
    return np.asarray(np.sum(list(organ_scores(values).values()), axis=0))


def severity(values: Floats) -> Floats:
    """Log odds of death, relative to an average patient of the same age."""
    return np.asarray((values - _MEAN) @ _SEVERITY)


def usual_care(values: Floats) -> Floats:
    """The chance of a bolus. Sicker patients get more, which is the confounding."""
    return np.asarray(1 / (1 + np.exp(0.2 - 0.5 * severity(values) - 0.2 * (sofa(values) - 3))))


def seen_by_clinicians() -> tuple[str, ...]:
    """The values on which `usual_care` depends. SOFA's are among them, and the type is not."""
    return tuple(name for name, variable in VARIABLES.items() if variable.severity)


def expected_next(values: Floats, types: Ints, bolus: Flags) -> Floats:
    return np.asarray(_MEAN + (values - _MEAN) @ _CARRY_OVER.T + (bolus - 0.5)[:, None] * _RESPONSE[types])


def end_chances(expected: Floats, age: Floats) -> tuple[Floats, Floats]:
    """The chances of death and of discharge within the step."""
    risk = severity(expected)
    death, discharge = np.exp(-4.5 + risk + 0.02 * (age - 65)), np.exp(-3.5 - 0.7 * risk)
    return death / (1 + death + discharge), discharge / (1 + death + discharge)


def measure(expected: Floats, rng: np.random.Generator, spread: float = 1.0) -> Floats:
    """Add noise, then keep the values within their limits and round them as a chart does."""
    draws = rng.standard_normal((len(expected), len(NAMES) + 1))
    noise = _SHOCK * draws[:, :1] + np.sqrt(1 - _SHOCK**2) * draws[:, 1:]
    values = np.clip(expected + spread * _NOISE * noise, _LOW, _HIGH)
    return np.asarray(np.round(np.round(values / _UNIT) * _UNIT, 1))


def venous_pressure(values: Floats, bolus: Flags, rng: np.random.Generator) -> Floats:
    """The proxy. A bolus raises it alike in every type, and its noise is its own."""
    mean = 9 + 3.5 * bolus - 0.01 * (values - _MEAN)[:, NAMES.index("pf_ratio")]
    return np.asarray(np.clip(np.round(mean + 2 * rng.standard_normal(len(values))), 1, 30))


def arrivals(n: int, n_types: int, rng: np.random.Generator) -> tuple[Ints, Floats, Floats]:
    """Types, ages and values at time zero of ``n`` patients with a SOFA of at least 2.

    Those whom fluid would help arrive drier; those whom it would overload arrive older, with worse lungs.
    """
    batches: list[tuple[Ints, Floats, Floats]] = []
    perfusion, overload = np.array([(kind.perfusion, kind.overload) for kind in TYPES]).T
    dryness = 1 / 4 + perfusion / 3
    offsets = np.outer(overload / 2, _column("overload")) - np.outer(dryness, _column("perfusion"))
    while sum(len(batch[0]) for batch in batches) < n:
        types = rng.choice(n_types, size=n, p=type_shares(n_types))
        age = np.clip(np.round(rng.normal(63 + 3 * overload[types], 13)), *ADULT_AGES)
        values = measure(_MEAN + offsets[types], rng, spread=1.4)
        septic = sofa(values) >= 2
        batches.append((types[septic], age[septic], values[septic]))
    types, age, values = (np.concatenate(part)[:n] for part in zip(*batches, strict=True))
    return types, age, values
