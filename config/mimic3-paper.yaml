# A warning, not a template: the sepsis set-up of the LURE paper, as far as these tables can rebuild it.
# Its reward is a copy of a state column, and its proxy mostly says whether blood was drawn, so neither can
# reveal the action. Expect the verdict "violated"; the report gives the reason.
#   envs/run snakemake --cores 2 --configfile config/mimic3-paper.yaml --config data=FOLDER
study: mimic3-paper
source: mimic3
data: mimic-iii-demo
estimators: [lure, drl]
n_types: 1
cohort:
  dated_events: start_of_day  # time zero can precede the first antibiotic, which selects on the future
surrogate:
  fluid_threshold_ml: 0  # any fluid counts as treatment
  reward: current_sofa
  proxies: [bun, sodium, potassium, chloride]
  proxy_values: carried_forward
