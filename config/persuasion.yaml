# Types of persuadee in the Persuasion for Good corpus, and a policy for each. See docs/persuasion.md.
#   envs/run snakemake --cores 2 --configfile config/persuasion.yaml --config data=FOLDER
source: persuasion
data: persuasion-for-good  # the folder with full_dialog.csv and full_info.csv
n_types: auto
persuasion:
  text_model: google-bert/bert-base-uncased
  n_strategies: 5
  warm_up: 4
  n_decisions: 6
  follow_odds: 3
