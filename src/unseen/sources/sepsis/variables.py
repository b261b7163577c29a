"""The columns of a step, with their readable names."""

VITALS = {
    "heart_rate": "Heart rate (/min)",
    "systolic_bp": "Systolic pressure (mmHg)",
    "mean_bp": "Mean arterial pressure (mmHg)",
    "respiratory_rate": "Respiratory rate (/min)",
    "temperature": "Temperature (°C)",
    "spo2": "Oxygen saturation (%)",
    "gcs": "Glasgow coma scale",
    "cvp": "Central venous pressure (mmHg)",
}
LABS = {
    "pf_ratio": "PaO₂/FiO₂ (mmHg)",
    "lactate": "Lactate (mmol/L)",
    "creatinine": "Creatinine (mg/dL)",
    "bilirubin": "Bilirubin (mg/dL)",
    "platelets": "Platelets (10⁹/L)",
    "wbc": "White cells (10⁹/L)",
    "bun": "Urea nitrogen (mg/dL)",
    "hemoglobin": "Haemoglobin (g/dL)",
    "sodium": "Sodium (mmol/L)",
    "potassium": "Potassium (mmol/L)",
    "chloride": "Chloride (mmol/L)",
    "bicarbonate": "Bicarbonate (mmol/L)",
}
MEASUREMENTS = VITALS | LABS
ORGANS = ("respiration", "coagulation", "liver", "cardiovascular", "cns", "renal")

# Computed from the record of the action, so as wrong as that record is.
EARLIER_FLUID = {
    "fluid_previous": "IV fluid in the previous step (ml)",
    "fluid_24h": "IV fluid in the last 24 h (ml)",
}
FIXED = {"age": "Age (years)", "male": "Male", "hours_since_onset": "Hours since onset"}

# These exist twice in the steps: from the finished chart, and with the suffix "_as_charted".
CHARTED = {
    "sofa": "SOFA, latest values",
    "sofa_24h": "SOFA, worst of 24 h",
    **{f"sofa_{organ}": f"SOFA, {organ}" for organ in ORGANS},
    **MEASUREMENTS,
    **{f"{name}_measured": f"{label}: measured in the last step" for name, label in MEASUREMENTS.items()},
    "weight": "Weight (kg)",
    "ventilated": "Ventilated",
    "vasopressor": "Vasopressor (µg/kg/min of norepinephrine, or its equivalent)",
    "urine": "Urine in the previous step (ml)",
    "urine_24h": "Urine in the last 24 h (ml)",
    **EARLIER_FLUID,
}
STATE_COLUMNS = FIXED | CHARTED

# What the scan reads, in the order of the check of the data.
DRUGS = (
    "norepinephrine",
    "epinephrine",
    "dopamine",
    "dobutamine",
    "phenylephrine",
    "vasopressin",
    "angiotensin",
)
SCANNED = {
    "fluid": "IV fluid",
    **{drug: drug.capitalize() for drug in (*DRUGS, "vasopressor")},
    **{name: label for name, label in VITALS.items() if name != "gcs"},
    **{f"gcs_{part}": f"Glasgow coma scale, {part}" for part in ("eyes", "verbal", "motor")},
    "weight": "Weight (kg)",
    "fio2": "FiO₂ (%)",
    "ventilator": "Ventilator or oxygen device",
    "extubation": "Extubation",
    "urine": "Urine (ml)",
    "irrigant_in": "Bladder irrigant in (ml)",
    "irrigant_out": "Bladder irrigant and urine out (ml)",
    "gas_po2": "Blood gas, PO₂ (mmHg)",
    "gas_fio2": "Blood gas, FiO₂ (%)",
    "gas_arterial": "Blood gas, specimen",
    **{name: label for name, label in LABS.items() if name != "pf_ratio"},
}

# The state columns that hold the record of each treatment. SOFA scores the dose of a vasopressor.
FROM_THE_RECORD = {
    "fluid": tuple(EARLIER_FLUID),
    "vasopressor": ("vasopressor", "sofa_cardiovascular", "sofa", "sofa_24h"),
}
DEATHS = {
    "death_in_hospital": ("died_in_hospital", "death in hospital"),
    "death_28d": ("died_28d", "death by 28 days"),
    "death_90d": ("died_90d", "death by 90 days"),
}
"""Each outcome of death, with its column and its name."""
