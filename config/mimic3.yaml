# The sepsis study on MIMIC-III tables, with the finished chart as the record. See docs/sepsis.md.
#   envs/run snakemake --cores 2 --configfile config/mimic3.yaml --config data=FOLDER
source: mimic3
data: mimic-iii-demo
gamma: 0.9
policies:
  - {name: Always IV, action: 1}
  - {name: No IV, action: 0}
  - {name: SOFA-tailored, action: "sofa >= 3"}
surrogate:
  mode: final
  fluid_threshold_ml: 250
  proxies: [cvp]

# Other reasonable choices, each run as an analysis of its own. See docs/specifications.md.
run_specifications: false
specifications:
  - grid: {surrogate.fluid_threshold_ml: [100, 250, 500], gamma: [0.8, 0.9]}
  - {name: SOFA of 3, cohort: {sofa_threshold: 3}}
  - {name: measured baseline, cohort: {sofa_baseline: measured}}
  - {name: earlier onset, cohort: {onset: earlier}}
  - {name: no screening cultures, cohort: {screening_cultures: false}}
  - {name: other seed, seed: 1}
  - {name: 6-hour steps, cohort: {step_hours: 6}}
  - {name: death costs 18, surrogate: {death_cost: 18}}
  - {name: one type, n_types: 1}
