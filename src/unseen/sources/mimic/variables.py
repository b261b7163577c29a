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
