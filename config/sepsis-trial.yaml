# A target trial of IV fluid and death by 28 days, on the simulated hospital. See docs/trials.md.
#   envs/run snakemake --cores 2 --configfile config/sepsis-trial.yaml
# For MIMIC-IV, add: --config source=mimic4 data=FOLDER
study: sepsis-trial
source: simulated
record: exact
cohort:
  hours_after: 144  # time zero can come 96 h after onset, and follow-up must fit after it
surrogate:
  outcome: death_28d
eligibility:
  hypotensive: mean_bp < 65
  no bolus in the last window: step == 0 or before(action) == 0
horizon: 3  # steps of 4 hours; usual care follows
policies:
  - {name: Fluid at once, action: "1 if step == 0 else usual"}
  - {name: No fluid at once, action: "0 if step == 0 else usual"}
  - {name: More fluid, odds: 2}
primary: [Fluid at once, No fluid at once]
subgroups: [age >= 65, sofa >= 4]
report:
  labels: {age >= 65: Aged 65 or more, sofa >= 4: SOFA of 4 or more}
