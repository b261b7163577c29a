"""A paragraph on the methods, from the run's own settings, for an author to paste and to check."""

from collections.abc import Iterator

from unseen import __version__
from unseen.evaluation.results import RANGE_COLUMNS, VALIDATED
from unseen.evaluation.settings import CORRECTING, SINGLE_MODEL
from unseen.policy import Shift, parse_policy
from unseen.report.answer import answer
from unseen.report.blocks import Bullets, Paragraph, Section
from unseen.report.comparisons import leading_estimator
from unseen.report.hidden_confounder import is_randomised
from unseen.report.sections.protocol import assumptions, causal_contrast, covariate_names
from unseen.report.study import Study
from unseen.report.wording import listed, quoted

REFERENCES = {
    "target trial": "Hernán MA, Robins JM. Using big data to emulate a target trial when a randomized trial "
    "is not available. Am J Epidemiol 2016;183:758–64.",
    "doubly robust": "Kallus N, Uehara M. Double reinforcement learning for efficient off-policy evaluation "
    "in Markov decision processes. J Mach Learn Res 2020;21(167):1–63.",
    "cross-fitting": "Chernozhukov V, Chetverikov D, Demirer M, et al. Double/debiased machine learning for "
    "treatment and structural parameters. Econom J 2018;21:C1–68.",
    "two phases": "Robins JM, Rotnitzky A, Zhao LP. Estimation of regression coefficients when some "
    "regressors are not always observed. J Am Stat Assoc 1994;89:846–66.",
    "lure": "Bian, Zhou, Cui. Learning from the unseen: offline reinforcement learning with hidden actions. "
    "arXiv:2607.25241.",
    "shifts": "Kennedy EH. Nonparametric causal effects based on incremental propensity score interventions. "
    "J Am Stat Assoc 2019;114:645–56.",
    "clusters": "Bell RM, McCaffrey DF. Bias reduction in standard errors for linear regression with "
    "multi-stage samples. Surv Methodol 2002;28:169–81.",
    "e-value": "VanderWeele TJ, Ding P. Sensitivity analysis in observational research: introducing the "
    "E-value. Ann Intern Med 2017;167:268–74.",
}


class Citations(list[str]):
    """The references, in the order in which they are cited."""

    def __call__(self, key: str) -> str:
        self.append(REFERENCES[key])
        return f"[{len(self)}]"


def methods(study: Study) -> Section:
    cite = Citations()
    text = " ".join(own for part in (_design, _estimation, _record, _inference) for own in part(study, cite))
    return Section("methods", "Methods", [Paragraph(text), Bullets(cite, is_numbered=True)])


def _design(study: Study, cite: Citations) -> Iterator[str]:
    terms, enrolment, noun = study.terms, study.log.enrolment, study.description.subject_noun
    names, data = listed(map(quoted, study.in_order)), "simulated " * study.description.simulated
    what = f"{'strategies' if len(study.policies) > 1 else 'strategy'} {names}"
    if is_randomised(study):
        yield f"We evaluated the {what} in {data}randomised data."
    else:
        yield f"We emulated a target trial of the {what} in {data}observational data {cite('target trial')}."
    if enrolment is not None:
        criteria = listed(map(quoted, enrolment.rules), len(enrolment.rules)) or "none"
        meets = f"step at which a {noun} met the eligibility criteria ({criteria})"
        if enrolment.time_zero == "first":
            yield f"Follow-up began at the first {meets}."
        else:
            yield f"A trial began at every {meets}, and the trials were pooled."
    yield f"The estimand was the {terms.value}{terms.when} under each strategy."
    yield causal_contrast(study)
    specs = (parse_policy(name, spec).spec for name, spec in study.question.policies.items())
    if any(isinstance(spec, Shift) for spec in specs):
        yield f"A shift multiplies the odds of treatment under usual care {cite('shifts')}."


def _estimation(study: Study, cite: Citations) -> Iterator[str]:
    found, terms, name = study.evaluation, study.terms, leading_estimator(study) or study.estimators[0]
    columns = covariate_names(study)
    yield f"We adjusted for these covariates: {columns}." if columns else "We named no covariates."
    if study.log.state.isna().to_numpy().any():
        yield "A missing one entered with an indicator of its absence."
    if found.history:
        yield "Summaries of the past were added where the data showed them to matter."
    if name in SINGLE_MODEL:
        yield f"We used the {study.estimator_name(name)} estimator."
    else:
        how = ", with weights that are marginal over earlier steps" * (not terms.is_one_decision)
        yield (
            f"We used a doubly robust (augmented inverse probability weighted) estimator{how} "
            f"{cite('doubly robust')}."
        )
    learners = "penalised regression or boosted trees, as held-out loss chose"
    if found.has_own_learners:
        learners = "learners of our own choice"
    repeats = f", averaged over {found.counts['repeats']} random splits" * (found.counts["repeats"] > 1)
    models = "The outcome model was" if is_randomised(study) else "Treatment and outcome models were"
    yield (
        f"{models} fitted by {learners}, with cross-fitting in {found.counts['folds']} folds of "
        f"{study.subjects}{repeats} {cite('cross-fitting')}."
    )
    if study.has_losses:
        yield "Loss to follow-up was allowed for by inverse probability of censoring weights."
    if terms.is_risk and not (found.has_outcome or terms.is_one_decision) and found.follow_up["ends"].any():
        yield "Competing events ended follow-up, so risks are cumulative incidences."
    if found.types.n_types > 1 and name in CORRECTING:
        yield f"The models allowed for {found.types.n_types} latent classes of {study.subjects}."


def _record(study: Study, cite: Citations) -> Iterator[str]:
    found, name = study.evaluation, leading_estimator(study)
    if study.exact or name is None:
        yield "The recorded treatment was taken to be exact."
    elif answer(study).if_exact is not None:
        yield "No correction for misclassification passed its checks, so the results suppose an exact record."
    elif name != "corrected":
        how = "LURE" if name == "lure" else "a latent-class extension of LURE"
        yield f"The true treatment was recovered from its record and its traces by {how} {cite('lure')}."
    elif found.corrected_by == VALIDATED:
        yield (
            "Misclassification of treatment was corrected from validated charts, as in two-phase sampling, "
            f"with no assumption on what the errors depend on {cite('two phases')}."
        )
    else:
        source = "were stated" if found.corrected_by == "given" else f"a {found.corrected_by} gave"
        yield f"Misclassification of treatment was corrected at error rates that {source}."
        if RANGE_COLUMNS[0] in found.estimates:
            yield "Ranges run from an outcome that follows the true treatment to one that follows its record."
        else:
            yield "The errors were taken to be non-differential and independent."


def _inference(study: Study, cite: Citations) -> Iterator[str]:
    found = study.evaluation
    if study.log.weight is not None:
        yield "Estimates were weighted by the sampling weights."
    units = study.subjects
    if n_clusters := found.counts.get("clusters"):
        units = (
            f"{n_clusters:,} clusters, with a small-sample correction {cite('clusters')} and Student's t on "
            f"{found.degrees_of_freedom:,.1f} degrees of freedom"
        )
    intervals = study.interval_name.replace("CI", "confidence intervals")
    yield f"The {intervals} come from the influence function, summed within {units}."
    if len(found.subgroups):
        names = "; ".join(map(study.variable_name, found.subgroups["subgroup"].unique()))
        yield f"Subgroups ({names}) used the same models, with Wald tests of additive interaction."
    yield assumptions(study)
    if study.terms.is_risk and not is_randomised(study):
        yield f"We give E-values for unmeasured confounding {cite('e-value')}."
    if study.specifications:
        yield f"We repeated the analysis under {len(study.specifications)} other specifications."
    yield f"We used unseen {__version__}."
