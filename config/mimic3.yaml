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
