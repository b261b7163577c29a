# The chart as it stood at the end of each window, when about one dose in seven is not yet entered.
# The report puts the uncorrected and the corrected estimate beside the finished chart's.
#   envs/run snakemake --cores 2 --configfile config/mimic3-as-charted.yaml --config data=FOLDER
study: mimic3-as-charted
source: mimic3
data: mimic-iii-demo
surrogate:
  mode: as_charted
  validated_share: 0.2  # windows checked against the finished chart, as in a chart review
