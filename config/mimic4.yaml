# The sepsis study on MIMIC-IV, with the bedside chart as the record and eMAR as a second one. See docs/sepsis.md.
#   envs/run snakemake --cores 2 --configfile config/mimic4.yaml --config data=FOLDER
source: mimic4
data: mimic-iv-demo  # the folder that holds hosp/ and icu/
gamma: 0.9
policies:
  - {name: Always IV, action: 1}
  - {name: No IV, action: 0}
  - {name: SOFA-tailored, action: "sofa >= 3"}
surrogate:
  treatment: fluid  # or vasopressor
  second_record: true
