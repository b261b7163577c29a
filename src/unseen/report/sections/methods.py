"""A paragraph on the methods, from the run's own settings, for an author to paste and to check."""

import re
from collections.abc import Iterator

from unseen import __version__
from unseen.evaluation.results import RANGE_COLUMNS, VALIDATED
from unseen.evaluation.settings import SINGLE_MODEL
from unseen.policy import Shift, parse_policy
from unseen.report.answer import answer
from unseen.report.blocks import Bullets, Paragraph, Section
from unseen.report.comparisons import leading_estimator
from unseen.report.hidden_confounder import is_randomised
from unseen.report.sections.protocol import assumptions, causal_contrast, covariate_names
from unseen.report.study import Study
from unseen.report.wording import listed, quoted

REFERENCES = {
    "target trial": "Hernán MA, Robins JM. Using big data to emulate a target trial when a randomized trial is "
    "not available. Am J Epidemiol 2016;183:758–64.",
    "doubly robust": "Kallus N, Uehara M. Double reinforcement learning for efficient off-policy evaluation in "
    "Markov decision processes. J Mach Learn Res 2020;21(167):1–63.",
    "cross-fitting": "Chernozhukov V, Chetverikov D, Demirer M, et al. Double/debiased machine learning for "
    "treatment and structural parameters. Econom J 2018;21:C1–68.",
    "two phases": "Robins JM, Rotnitzky A, Zhao LP. Estimation of regression coefficients when some regressors "
    "are not always observed. J Am Stat Assoc 1994;89:846–66.",
    "lure": "Bian, Zhou, Cui. Learning from the unseen: offline reinforcement learning with hidden actions. "
    "arXiv:2607.25241.",
    "shifts": "Kennedy EH. Nonparametric causal effects based on incremental propensity score interventions. "
    "J Am Stat Assoc 2019;114:645–56.",
    "clusters": "Bell RM, McCaffrey DF. Bias reduction in standard errors for linear regression with multi-stage "
    "samples. Surv Methodol 2002;28:169–81.",
    "e-value": "VanderWeele TJ, Ding P. Sensitivity analysis in observational research: introducing the E-value. "
    "Ann Intern Med 2017;167:268–74.",
}

Sentence = tuple[str, str]
"""Its text, and the key of its reference or nothing."""


def methods(study: Study) -> Section:
    sentences = [*_design(study), *_estimation(study), *_record(study), *_inference(study)]
    cited = list(dict.fromkeys(key for _, key in sentences if key))
    text = " ".join(
        re.sub(r"\.$", f" [{cited.index(key) + 1}].", own) if key else own for own, key in sentences
    )
    return Section("methods", "Methods", [Paragraph(text), Bullets([REFERENCES[key] for key in cited], True)])


def _design(study: Study) -> Iterator[Sentence]:
    terms, enrolment, noun = study.terms, study.log.enrolment, study.description.subject_noun
    names, data = listed(map(quoted, study.in_order)), "simulated " * study.description.simulated
    what = f"{'strategies' if len(study.policies) > 1 else 'strategy'} {names}"
    if is_randomised(study):
        yield f"We evaluated the {what} in {data}randomised data.", ""
    else:
        yield f"We emulated a target trial of the {what} in {data}observational data.", "target trial"
    if enrolment is not None:
        criteria = listed(map(quoted, enrolment.rules), len(enrolment.rules)) or "none"
        start = (
            f"Follow-up began at the first step at which a {noun} met the eligibility criteria ({criteria})"
            if enrolment.time_zero == "first"
            else f"A trial began at every step at which a {noun} met the eligibility criteria ({criteria}), and "
            "the trials were pooled"
        )
        yield f"{start}; nothing recorded later decided who entered.", ""
    yield f"The estimand was the {terms.value}{terms.when} under each strategy.", ""
    yield causal_contrast(study), ""
    specs = (parse_policy(name, spec).spec for name, spec in study.question.policies.items())
    if any(isinstance(spec, Shift) for spec in specs):
        yield "A shift multiplies the odds of treatment under usual care.", "shifts"


def _estimation(study: Study) -> Iterator[Sentence]:
    found, question, name = study.evaluation, study.question, leading_estimator(study) or study.estimators[0]
    if columns := covariate_names(study):
        yield f"We adjusted for these covariates: {columns}.", ""
    if found.history:
        yield "Summaries of the past were added where the data showed them to matter.", ""
    if not (columns or found.history):
        yield "No covariate was adjusted for.", ""
    if name in SINGLE_MODEL:
        yield f"We used the {study.estimator_name(name)} estimator.", ""
    else:
        over_time = (
            "" if study.terms.is_one_decision else ", with weights that are marginal over earlier steps"
        )
        yield (
            f"We used a doubly robust (augmented inverse probability weighted) estimator{over_time}.",
            "doubly robust",
        )
    has_own = question.q_learner or study.provenance.settings.get("model", {}).get("behaviour_learner")
    learners = (
        "the learners named in the settings"
        if has_own
        else "penalised regression or boosted trees, as held-out loss chose"
    )
    repeats = f", averaged over {found.counts['repeats']} random splits" * (found.counts["repeats"] > 1)
    models = "The outcome model was" if is_randomised(study) else "Treatment and outcome models were"
    yield (
        f"{models} fitted by {learners}, with cross-fitting in {found.counts['folds']} folds of {study.subjects}{repeats}.",
        "cross-fitting",
    )
    if study.has_losses:
        yield "Loss to follow-up was allowed for by inverse probability of censoring weights.", ""
    if (
        study.terms.is_risk
        and found.follow_up["ends"].any()
        and not (found.has_outcome or study.terms.is_one_decision)
    ):
        yield "Competing events ended follow-up, so risks are cumulative incidences.", ""
    if study.log.state.isna().to_numpy().any():
        yield "A missing covariate entered with an indicator of its absence.", ""
    if (n_types := found.types.n_types) > 1 and name in ("posterior", "corrected", "lure"):
        yield f"The models allowed for {n_types} latent classes of {study.subjects}.", ""


def _record(study: Study) -> Iterator[Sentence]:
    found, name = study.evaluation, leading_estimator(study)
    if study.exact or name is None:
        yield "The recorded treatment was taken to be exact.", ""
    elif answer(study).if_exact is not None:
        yield (
            "No correction for misclassified treatment passed its checks, so the results suppose an exact record.",
            "",
        )
    elif name != "corrected":
        how = "LURE" if name == "lure" else "a latent-class extension of LURE"
        yield (
            f"The true treatment was taken to be hidden, and was recovered from its record and its traces by {how}.",
            "lure",
        )
    elif found.corrected_by == VALIDATED:
        yield (
            (
                "Misclassification of treatment was corrected as in two-phase sampling, from validated charts, with "
                "no assumption on what the errors depend on."
            ),
            "two phases",
        )
    else:
        source = (
            "stated error rates"
            if found.corrected_by == "given"
            else f"error rates learned from a {found.corrected_by}"
        )
        errors = (
            "we give the range from an outcome that follows the true treatment to one that follows its record"
            if RANGE_COLUMNS[0] in found.estimates
            else "errors were taken to be non-differential and independent"
        )
        yield f"Misclassification of treatment was corrected at {source}; {errors}.", ""


def _inference(study: Study) -> Iterator[Sentence]:
    found = study.evaluation
    if study.log.weight is not None:
        yield "Estimates were weighted by the sampling weights.", ""
    level = study.interval_name.replace("CI", "confidence intervals")
    if n_clusters := found.counts.get("clusters"):
        yield (
            (
                f"The {level} come from the influence function, summed within {n_clusters:,} clusters, with a "
                f"small-sample correction and Student's t on {found.degrees_of_freedom:,.1f} degrees of freedom."
            ),
            "clusters",
        )
    else:
        yield f"The {level} come from the influence function, summed within {study.subjects}.", ""
    if len(found.subgroups):
        names = "; ".join(map(study.variable_name, found.subgroups["subgroup"].unique()))
        yield (
            f"Subgroups at time zero ({names}) used the same models, with Wald tests of additive interaction.",
            "",
        )
    yield assumptions(study), ""
    if study.terms.is_risk and not is_randomised(study):
        yield "We give E-values for unmeasured confounding.", "e-value"
    if study.specifications:
        yield f"We repeated the analysis under {len(study.specifications)} other specifications.", ""
    yield f"We used unseen {__version__}.", ""
