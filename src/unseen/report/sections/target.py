"""Where the page answers each topic of the TARGET statement. The wording is ours."""

from unseen.report.blocks import Paragraph, Section, Table, words
from unseen.report.study import Study

STATEMENT = (
    "The TARGET statement (Cashin AG, Hansford HJ, Hernán MA, et al. JAMA 2025;334:1084–93) lists what a "
    "report of a target trial emulation should hold. The topics below are in our words, so submit the "
    "statement's own checklist."
)
ALL = "All of it"


def target(study: Study) -> Section:
    given = study.description.protocol
    has_entry = study.log.enrolment is not None or bool(study.description.attrition)
    robustness = ["Unmeasured confounding", *["Sensitivity"] * (study.sensitivity is not None)]
    robustness += ["Specifications"] * bool(study.specifications)
    further = ", ".join([*["Subgroups"] * bool(len(study.evaluation.subgroups)), *robustness])
    topics = [
        ("1", "Abstract", "Answer, for the findings", "The abstract itself"),
        ("2", "Background", "", ALL),
        ("3", "Causal question", "Answer", ""),
        ("4", "Why a trial is emulated", "", ALL),
        ("5", "Data sources", "Provenance, for the files", "Their purpose, setting, dates and linkage"),
        ("6a, 7a", "Eligibility", "Protocol" * has_entry, "Any selection before the data were read"),
        ("6b, 7b", "Treatment strategies", "Protocol", "How treatment was ascertained"),
        ("6c, 7c", "Assignment", "Protocol", ""),
        ("6d, 7d", "Start and end of follow-up", "Protocol", ""),
        ("6e, 7e", "Outcomes", "Protocol" * ("Outcome" in given), "How they were ascertained"),
        ("6f, 7f", "Causal contrasts", "Protocol", "Which is primary" * (not study.primary)),
        ("6g, 7g", "Assumptions, and their variables", "Protocol, Checks", "Why these covariates suffice"),
        ("6h, 7h", "Analysis, and sensitivity analyses", "Methods", "What was planned in advance"),
        ("8", "Selection of participants", "Participants", ""),
        ("9", "Characteristics at time zero", "Participants", ""),
        (
            "10",
            "Length and end of follow-up",
            "Results" + ", Follow-up" * bool(study.follow_up),
            "Losses by strategy",
        ),
        ("11", "Missing data", "Participants, Cohort", ""),
        ("12", "Outcomes by strategy", "Results", "Their distribution" * (not study.terms.is_risk)),
        ("13", "Effect estimates", "Results", ""),
        ("14", "Further analyses", further, ""),
        ("15", "Interpretation", "", ALL),
        ("16", "Limitations", "Checks, Notes", "How the emulation differs from the trial"),
        ("17 to 21", "Ethics, registration, sharing, funding and interests", "", ALL),
    ]
    headings = ("Item", "Topic", "Sections here", "Left to the author")
    columns = list(map(words, headings, zip(*topics, strict=True)))
    return Section(
        "target", "TARGET checklist", [Paragraph(STATEMENT), Table("target", "Its topics.", columns)]
    )
