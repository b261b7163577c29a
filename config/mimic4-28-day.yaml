# Death by 28 days in MIMIC-IV, under policies for IV fluid that are followed for 48 hours from time zero.
#   envs/run snakemake --cores 2 --configfile config/mimic4-28-day.yaml --config data=FOLDER
study: mimic4-28-day
source: mimic4
data: mimic-iv-demo
horizon: 12  # steps of 4 hours; usual care follows
n_types: 1
policies:
  - {name: More fluid, odds: 2}  # usual care, with twice the odds of a dose
  - {name: Less fluid, odds: 0.5}
  - {name: Fluid if lactate is high, action: "1 if lactate > 4 else usual"}
cohort:
  hours_after: 144  # time zero can come 96 h after onset, and 48 h must follow it
surrogate:
  outcome: death_28d
sensitivity:  # a coarse map, since each of its points fits all 12 steps again
  miss_rates: [0, 0.1, 0.2]
  false_rates: [0, 0.05]

# Other reasonable choices, each run as an analysis of its own. See docs/specifications.md.
run_specifications: false
specifications:
  - grid: {surrogate.fluid_threshold_ml: [100, 500]}
  - {name: 24 hours, horizon: 6}
  - {name: death in hospital, surrogate: {outcome: death_in_hospital}}
  - {name: SOFA of 3, cohort: {sofa_threshold: 3}}
  - {name: measured baseline, cohort: {sofa_baseline: measured}}
  - {name: earlier onset, cohort: {onset: earlier}}
  - {name: no screening cultures, cohort: {screening_cultures: false}}
  - {name: other seed, seed: 1}
